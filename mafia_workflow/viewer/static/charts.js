// Line charts. Each series has its own dash as well as its own colour.

const DASHES = ["", "7 4", "2 3", "9 3 2 3", "14 4", "1 6"];

function ticks(low, high, whole) {
  const rough = (high - low) / 4;
  const size = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough);
  const gap = whole ? Math.max(1, size) : size;
  const first = Math.ceil(low / gap - 1e-9);
  return Array.from({ length: Math.floor(high / gap + 1e-9) - first + 1 }, (_, n) => (first + n) * gap);
}

function extent(values, margin) {
  const [low, high] = [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
  const room = (high - low) * margin || (low === high ? Math.abs(low) / 10 || 1 : 0);
  return [low >= 0 ? Math.max(0, low - room) : low - room, high + room];
}

// A series has a name and points of [step, value], or of [step, value, low, high]. A faint one lies behind the next.
// It may have a `band` of [low, high] across its width, and with `labelled`, its first and last values are written out.
function plot(series, width, label) {
  const [height, left, bottom] = [190, 48, 34];
  const points = series.flatMap((each) => each.points);
  const [xs, ys] = [extent(points.map(([step]) => step), 0), extent([...points.flatMap((point) => point.slice(1)), ...series.flatMap((each) => each.band ?? [])], 0.06)];
  const x = (step) => left + 6 + ((step - xs[0]) / (xs[1] - xs[0])) * (width - left - 24);
  const y = (value) => 8 + ((ys[1] - value) / (ys[1] - ys[0])) * (height - bottom - 8);
  return svg("svg", { width, height, role: "img", "aria-label": series.map((each) => each.name).join(", ") },
    ticks(...ys).map((value) => [
      svg("path", { class: "grid", d: `M${left},${y(value)} H${width - 8}` }),
      svg("text", { x: left - 5, y: y(value) + 4, "text-anchor": "end" }, label(value))]),
    ticks(...xs, true).map((step) => svg("text", { x: x(step), y: height - bottom + 16, "text-anchor": "middle" }, String(step))),
    svg("text", { x: (left + width) / 2, y: height - 3, "text-anchor": "middle" }, "step"),
    series.toSorted((a, b) => Boolean(a.labelled) - Boolean(b.labelled)).map((each) => svg("g", { class: each.look },
      each.band && svg("rect", { class: "band", x: x(xs[0]), width: x(xs[1]) - x(xs[0]), y: y(each.band[1]), height: y(each.band[0]) - y(each.band[1]) }),
      svg("path", { d: `M${each.points.map(([step, value]) => `${x(step)},${y(value)}`).join(" L")}`, "stroke-dasharray": each.dash }),
      each.points.filter((point) => point.length > 2 || each.points.length === 1).map(([step, value, low, high]) => [
        low != null && svg("path", { d: `M${x(step) - 4},${y(low)} h8 m-4,0 V${y(high)} m-4,0 h8` }),
        svg("circle", { cx: x(step), cy: y(value), r: 3.5 }, svg("title", null, `step ${step}: ${label(value)}`))]),
      each.labelled && [...new Set([each.points[0], each.points.at(-1)])].map(([step, value], n) =>
        svg("text", { class: "value", x: x(step) + (n ? -8 : 8), y: y(value) + (y(value) < 30 ? 16 : -7), "text-anchor": n ? "end" : "start" }, percent(value))))));
}

function chart(title, given, label = rounded) {
  let strong = 0;
  const series = given.filter((each) => each.points.length).map((each) =>
    (each.faint ? { ...each, look: "line faint" } : { ...each, look: `line s${strong % 4}`, dash: DASHES[strong++ % DASHES.length] }));
  if (!series.length) return null;
  const canvas = el("div", { class: "canvas" });
  new ResizeObserver(() => canvas.clientWidth && fill(canvas, plot(series, canvas.clientWidth, label))).observe(canvas);
  const key = (each) => el("span", null,
    svg("svg", { width: 28, height: 10 }, svg("g", { class: each.look }, svg("path", { d: "M0,5 H28", "stroke-dasharray": each.dash }))), each.name);
  return el("figure", { class: "panel" }, el("figcaption", null, title), canvas, series.length > 1 && el("div", { class: "legend" }, series.map(key)));
}

// A value and its interval on a fixed scale, for a table cell.
function intervalBar(value, low, high, [from, to]) {
  if (value == null) return "";
  const x = (each) => 5 + (130 * (clamp(each ?? value, from, to) - from)) / (to - from || 1);
  return svg("svg", { width: 140, height: 14, "aria-hidden": "true" },
    svg("path", { class: "grid", d: `M5,7 H135 M${x(0)},0 v14` }),
    svg("g", { class: "line s0" }, svg("path", { d: `M${x(low)},7 H${x(high)}` }), svg("circle", { cx: x(value), cy: 7, r: 3.5 })));
}
