// Charts. In a line chart, each series has its own dash as well as its own colour.

const DASHES = ["", "7 4", "2 3", "9 3 2 3", "14 4", "1 6"];
const MOST_DIGITS = 12;
const CHARACTER_WIDTH = 7;

// Round values, at most `most` gaps apart.
function ticks(low, high, most, whole) {
  const rough = (high - low) / most;
  const size = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough);
  const gap = whole ? Math.max(1, size) : size;
  const first = Math.ceil(low / gap - 1e-9);
  return Array.from({ length: Math.floor(high / gap + 1e-9) - first + 1 }, (_, n) => (first + n) * gap);
}

// With as many digits as tell them apart.
function tickLabels(values, label) {
  for (let digits = 3; ; digits += 1) {
    const labels = values.map((value) => label(value, digits));
    if (new Set(labels).size === labels.length || digits === MOST_DIGITS) return labels;
  }
}

function extent(values, margin) {
  const [low, high] = [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
  const isFlat = high - low <= 1e-9 * Math.abs(high);
  const room = isFlat ? Math.abs(low) / 10 || 1 : (high - low) * margin;
  return [low >= 0 ? Math.max(0, low - room) : low - room, high + room];
}

// A series has a name and points of [step, value], or of [step, value, low, high]. A faint one lies behind the next.
// It may have a `band` of [low, high] across its width, and with `labelled`, its first and last values are written out.
// With `area`, its intervals are drawn as one band around the line. `shaded` names the steps up to its `step`.
function plot(series, width, label, shaded) {
  const [height, bottom] = [190, 34];
  const points = series.flatMap((each) => each.points);
  const xs = extent([...points.map(([step]) => step), ...(shaded ? [0] : [])], 0);
  const ys = extent([...points.flatMap((point) => point.slice(1)), ...series.flatMap((each) => each.band ?? [])], 0.06);
  const values = ticks(...ys, 5);
  const labels = tickLabels(values, label);
  const left = 10 + CHARACTER_WIDTH * Math.max(3, ...labels.map((each) => each.length));
  const stepWidth = CHARACTER_WIDTH * (String(Math.ceil(xs[1])).length + 3);
  const steps = ticks(...xs, clamp((width - left) / stepWidth, 1, 6), true);
  const x = (step) => left + 6 + ((step - xs[0]) / (xs[1] - xs[0])) * (width - left - 6 - stepWidth / 2);
  const y = (value) => 8 + ((ys[1] - value) / (ys[1] - ys[0])) * (height - bottom - 8);
  const through = (corners) => `M${corners.map(([step, value]) => `${x(step)},${y(value)}`).join(" L")}`;
  // Filled bands would blend into one grey. So among several, each has only its edges, in its line's colour and dash.
  const band = ({ points: own, dash }) => {
    const [lows, highs] = [2, 3].map((end) => own.filter((point) => point[end] != null).map((point) => [point[0], point[end]]));
    if (!lows.length) return null;
    if (series.length === 1) return svg("path", { class: "band", d: `${through([...lows, ...highs.reverse()])} Z` });
    return [lows, highs].map((edge) => svg("path", { class: "edge", d: through(edge), "stroke-dasharray": dash }));
  };
  return svg("svg", { width, height, role: "img", "aria-label": series.map((each) => each.name).join(", ") },
    shaded && svg("rect", { class: "shaded", x: x(xs[0]), width: x(Math.min(shaded.step, xs[1])) - x(xs[0]), y: 8, height: height - bottom - 8 }),
    values.map((value, n) => [
      svg("path", { class: "grid", d: `M${left},${y(value)} H${width - 8}` }),
      svg("text", { x: left - 5, y: y(value) + 4, "text-anchor": "end" }, labels[n])]),
    steps.map((step) => svg("text", { x: x(step), y: height - bottom + 16, "text-anchor": "middle" }, String(step))),
    svg("text", { x: (left + width) / 2, y: height - 3, "text-anchor": "middle" }, "step"),
    series.toSorted((a, b) => Boolean(a.labelled) - Boolean(b.labelled)).map((each) => svg("g", { class: each.look },
      each.band && svg("rect", { class: "band", x: x(xs[0]), width: x(xs[1]) - x(xs[0]), y: y(each.band[1]), height: y(each.band[0]) - y(each.band[1]) }),
      each.area && band(each),
      svg("path", { d: through(each.points), "stroke-dasharray": each.dash }),
      each.points.filter((point) => (point.length > 2 && !each.area) || each.points.length === 1).map(([step, value, low, high]) => [
        low != null && svg("path", { d: `M${x(step) - 4},${y(low)} h8 m-4,0 V${y(high)} m-4,0 h8` }),
        svg("circle", { cx: x(step), cy: y(value), r: 3.5 }, svg("title", null, `step ${step}: ${label(value)}`))]),
      each.labelled && [...new Set([each.points[0], each.points.at(-1)])].map(([step, value], n) =>
        svg("text", { class: "value", x: x(step) + (n ? -8 : 8), y: y(value) + (y(value) < 30 ? 16 : -7), "text-anchor": n ? "end" : "start" }, percent(value))))));
}

// `counts` says which games the chart is of.
function chart(title, counts, given, label = rounded, shaded = null) {
  let strong = 0;
  const series = given.filter((each) => each.points.length).map((each) =>
    (each.faint ? { ...each, look: "line faint" } : { ...each, look: `line s${strong % 4}`, dash: DASHES[strong++ % DASHES.length] }));
  if (!series.length) return null;
  const keys = series.map((each) => [svg("g", { class: each.look }, svg("path", { d: "M0,5 H28", "stroke-dasharray": each.dash })), each.name]);
  if (shaded) keys.push([svg("rect", { class: "shaded", width: 28, height: 10 }), shaded.name]);
  const rows = series.flatMap((each) => each.points.map(([step, value, low = each.band?.[0], high = each.band?.[1]]) => [each.name, step, value, low, high]));
  const draw = (width) => plot(series, width, label, shaded);
  return framed({ title, counts, draw, keys: given.length > 1 || shaded ? keys : [], table: [["series", "step", "value", "low", "high"], ...rows] });
}

// Win rates as bars, one under another, each with its interval.
function plotBars(results, width) {
  const [rowHeight, axis] = [36, 20];
  const height = rowHeight * results.length + axis;
  const x = (share) => 12 + share * (width - 32);
  const room = Math.floor(width / CHARACTER_WIDTH) - 8;
  const shortened = (name) => (name.length > room ? `…${name.slice(1 - room)}` : name);
  return svg("svg", { width, height, role: "img", "aria-label": results.map((each) => `${each.name} ${percent(each.win_rate)}`).join(", ") },
    [0, 0.25, 0.5, 0.75, 1].map((share) => [
      svg("path", { class: "grid", d: `M${x(share)},0 V${height - axis}` }),
      svg("text", { x: x(share), y: height - 5, "text-anchor": "middle" }, `${100 * share}%`)]),
    results.map(({ name, win_rate: rate, low, high, candidate }, n) => svg("g", { class: `line ${candidate ? "s0" : "s1"}`, transform: `translate(0 ${rowHeight * n})` },
      svg("text", { class: "value", x: x(0) + 3, y: 13 }, `${shortened(name)}: ${percent(rate)}`),
      svg("rect", { class: "column", x: x(0), y: 18, width: x(rate) - x(0), height: 12 }),
      svg("path", { d: `M${x(low)},20 v8 m0,-4 H${x(high)} m0,-4 v8` }))));
}

function barChart(title, counts, results) {
  const rows = results.map((each) => [each.name, each.games, each.win_rate, each.low, each.high]);
  return framed({ title, counts, draw: (width) => plotBars(results, width), keys: [], table: [["player", "games", "value", "low", "high"], ...rows] });
}

// A drawing with its caption, its legend and its buttons. `draw` takes a width, and each key is a mark with its name.
function framed(figure) {
  const { title, counts, draw, keys } = figure;
  // Its height is set at once, so that the page does not move when it is drawn.
  const canvas = el("div", { class: "canvas" });
  canvas.style.height = `${draw(SAVED_WIDTH).getAttribute("height")}px`;
  new ResizeObserver(() => canvas.clientWidth && fill(canvas, draw(canvas.clientWidth))).observe(canvas);
  const legend = keys.map(([mark, name]) => el("span", null, svg("svg", { width: 28, height: 10 }, mark.cloneNode(true)), name));
  return el("figure", { class: "panel" }, el("figcaption", null, title, saveButtons(figure)), counted(counts), canvas, legend.length > 0 && el("div", { class: "legend" }, legend));
}

// A value and its interval on a fixed scale, for a table cell.
function intervalBar(value, low, high, [from, to]) {
  if (value == null) return "";
  const x = (each) => 5 + (130 * (clamp(each ?? value, from, to) - from)) / (to - from || 1);
  return svg("svg", { width: 140, height: 14, "aria-hidden": "true" },
    svg("path", { class: "grid", d: `M5,7 H135 M${x(0)},0 v14` }),
    svg("g", { class: "line s0" }, svg("path", { d: `M${x(low)},7 H${x(high)}` }), svg("circle", { cx: x(value), cy: 7, r: 3.5 })));
}
