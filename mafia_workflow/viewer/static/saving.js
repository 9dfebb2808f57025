// A chart as a file of its own.

const SAVED_WIDTH = 640;
const SAVED_STYLE = `
  text { font: 11px sans-serif; fill: #444; } .title { font-size: 14px; font-weight: 700; }
  .grid { fill: none; stroke: #ddd; } .shaded { fill: #888; opacity: .18; } .band { fill: currentColor; opacity: .12; }
  .line path { fill: none; stroke: currentColor; stroke-width: 2; } .line circle { fill: currentColor; }
  .value { fill: currentColor; font-weight: 700; } .faint { color: #777; } .faint path { stroke-width: .7; }
  .s0 { color: #1f5fbf; } .s1 { color: #b35a00; } .s2 { color: #17694a; } .s3 { color: #8a3fa8; }`;

function chartAsSvg(title, series, label, shaded) {
  const drawing = plot(series, SAVED_WIDTH, label, shaded);
  const [top, line] = [26, 16];
  const legendTop = top + Number(drawing.getAttribute("height")) + line;
  const keys = [
    ...series.map((each) => [svg("g", { class: each.look }, svg("path", { d: "M8,-4 h28", "stroke-dasharray": each.dash })), each.name]),
    ...(shaded ? [[svg("rect", { class: "shaded", x: 8, y: -10, width: 28, height: 12 }), shaded.name]] : []),
  ];
  const height = legendTop + line * keys.length;
  const whole = svg("svg", { width: SAVED_WIDTH, height, viewBox: `0 0 ${SAVED_WIDTH} ${height}` },
    svg("style", null, SAVED_STYLE), svg("rect", { width: SAVED_WIDTH, height, fill: "#fff" }),
    svg("text", { class: "title", x: 8, y: 18 }, title),
    svg("g", { transform: `translate(0 ${top})` }, [...drawing.children]),
    keys.map(([mark, name], n) => svg("g", { transform: `translate(0 ${legendTop + line * n})` }, mark, svg("text", { x: 42 }, name))));
  return new XMLSerializer().serializeToString(whole);
}

function chartAsCsv(series) {
  // A spreadsheet would run text that starts like a formula.
  const quoted = (name) => `"${name.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  const rows = series.flatMap((each) => each.points.map(([step, value, low = each.band?.[0], high = each.band?.[1]]) =>
    [quoted(each.name), step, value, low, high].join(",")));
  return `${["series,step,value,low,high", ...rows].join("\n")}\n`;
}
