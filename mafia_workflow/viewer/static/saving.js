// A chart as a file of its own, which says what run it is from and which games it counts.

const SAVED_WIDTH = 640;
const SAVED_STYLE = `
  text { font: 11px sans-serif; fill: #444; } .title { font-size: 14px; font-weight: 700; }
  .grid { fill: none; stroke: #ddd; } .shaded { fill: #888; opacity: .18; } .line .band { fill: currentColor; stroke: none; opacity: .12; }
  .line .edge { stroke-width: .8; } .column { fill: currentColor; opacity: .3; }
  .line path { fill: none; stroke: currentColor; stroke-width: 2; } .line circle { fill: currentColor; }
  .value { fill: currentColor; font-weight: 700; } .faint { color: #777; } .faint path { stroke-width: .7; }
  .s0 { color: #1f5fbf; } .s1 { color: #b35a00; } .s2 { color: #17694a; } .s3 { color: #8a3fa8; }`;

function saveButtons(figure) {
  const save = (ending, type, write) => {
    const source = catalogue.reports[reportPlace()];
    download(`${`${source} ${figure.title}`.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-")}.${ending}`, type, write(figure, source));
  };
  return el("span", { class: "saves" },
    el("button", { title: "Save this chart", onclick: () => save("svg", "image/svg+xml", chartAsSvg) }, "SVG"),
    el("button", { title: "Save its figures", onclick: () => save("csv", "text/csv", chartAsCsv) }, "CSV"));
}

function chartAsSvg({ title, counts, draw, keys }, source) {
  const drawing = draw(SAVED_WIDTH);
  const line = 16;
  const caption = `${source}: ${counts}`.match(/\S.{0,99}(?=\s|$)|\S{100}/g);
  const top = 26 + line * caption.length;
  const legendTop = top + Number(drawing.getAttribute("height")) + 4;
  const height = legendTop + line * keys.length + 4;
  const whole = svg("svg", { width: SAVED_WIDTH, height, viewBox: `0 0 ${SAVED_WIDTH} ${height}` },
    svg("style", null, SAVED_STYLE), svg("rect", { width: SAVED_WIDTH, height, fill: "#fff" }),
    svg("text", { class: "title", x: 8, y: 18 }, title),
    caption.map((words, n) => svg("text", { x: 8, y: 18 + line * (n + 1) }, `${words} `)),
    svg("g", { transform: `translate(0 ${top})` }, [...drawing.children]),
    keys.map(([mark, name], n) => svg("g", { transform: `translate(8 ${legendTop + line * n})` }, mark, svg("text", { x: 34, y: 9 }, name))));
  return new XMLSerializer().serializeToString(whole);
}

function chartAsCsv({ counts, table: [header, ...rows] }, source) {
  // A spreadsheet would run text that starts like a formula.
  const quoted = (text) => `"${text.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  const lines = rows.map((row) => [...row, source, counts].map((cell) => (typeof cell === "string" ? quoted(cell) : cell)));
  return [[...header, "source", "counts"], ...lines].map((cells) => `${cells.join(",")}\n`).join("");
}
