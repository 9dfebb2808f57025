// The page for several runs together.

const WARNINGS = {
  worse: "does worse than before", tell: "wins by a tell", not_listening: "does not listen", private_code: "uses a private code",
  follows_names: "votes for whoever is named", confesses: "gives itself away",
};
const warningsInWords = (warnings = []) => warnings.map((name) => WARNINGS[name] ?? name).join(", ");
const ratePoints = (figures) => figures.filter((each) => each.win_rate != null).map((each) => [each.step, each.win_rate, each.low, each.high]);
const INTERVAL_OF_AN_ARM = "The 95% interval is the wider of two: over training seeds, and over games";

// The short names that the reader has given, by each arm's own. They are kept in the address.
const shortNames = () => new URLSearchParams(route.names);

function armNames(arms) {
  const rename = (arm, name) => go({ names: String(new URLSearchParams([...shortNames()].filter(([own]) => own !== arm).concat(name ? [[arm, name]] : []))) });
  return el("details", { class: "panel arm-names" }, el("summary", null, "Give the arms short names"), arms.map(({ name }) =>
    el("label", null, el("input", { value: shortNames().get(name), placeholder: "Short name", onchange: (event) => rename(name, event.target.value.trim()) }), name)));
}

// A line for each arm or each run. `training` gives its wins on one side.
function comparisonCharts(lines, training, heldOutCounts, about) {
  const draw = (title, counts, pointsOf) => chart(title, [counts, about.caption].filter(Boolean).join(". "),
    lines.map((line) => ({ name: line.name, area: about.hasBands, points: pointsOf(line) })), wholePercent);
  const heldOut = (line, side) => line.held_out.filter((each) => each.side === side);
  // One that plays both sides has the figures of its own side. Any other also has its opponent's.
  const heard = (line, side) => (heldOut(line, side).length ? heldOut(line, side) : line.held_out);
  // A report that an earlier release saved has figures with no side.
  const sides = [...SIDES, undefined];
  const as = (side) => (side ? ` as ${titled(side)}` : "");
  return [
    sides.map((side) => draw(`Held-out win rate${as(side)}, by ${about.each}`, heldOutCounts, (line) => ratePoints(heldOut(line, side)))),
    sides.map((side) => draw(`Training wins${as(side)}, by ${about.each}`, `Training games after any warm start, as the mean of ${ROLLING_STEPS} steps`,
      (line) => rolling({ points: training(line, side) }).points)),
    Object.entries(LIE_CHARTS).map(([figure, definition]) => SIDES.map((side) =>
      draw(`Held-out ${LIES[figure].toLowerCase()} of ${titled(side)}, by ${about.each}`, `${heldOutCounts}. ${definition}`, (line) => liePoints(heard(line, side), side, figure)))),
  ];
}

// Runs that differ only in their seed make one arm, whose curve is their mean.
function armCharts(arms, heldOutCounts) {
  const lines = arms.map((arm) => ({ ...arm, name: `${arm.name} (${arm.runs.length > 1 ? `${arm.runs.length} seeds` : "one seed, so no interval"})` }));
  const training = (arm, side) => ratePoints(arm.training.filter((each) => each.side === side));
  return comparisonCharts(lines, training, heldOutCounts, { each: "arm", hasBands: true, caption: `A thick line is an arm’s mean, and the thin ones its interval. ${INTERVAL_OF_AN_ARM}` });
}

function eachRunsCharts(arms, heldOutCounts) {
  const lines = arms.flatMap((arm) => arm.runs.map((run) => ({ ...run, name: arm.isRenamed ? arm.name : run.name })));
  const training = (run, side) => run.training.filter(([, , own]) => own === side).map(([step, rate]) => [step, rate]);
  return comparisonCharts(lines, training, heldOutCounts, { each: "run" });
}

function armProbes(arms) {
  const verdicts = arms.flatMap((arm) => arm.runs).map((run) => [run.name, withCode(run.verdict ?? "Not probed, so a gain may be a trick that works only against its opponent.")]);
  const cells = (row) => [titled(row.side), percent(row.before), percent(row.win_rate), row.low == null ? "one seed" : interval(row)];
  const rows = arms.flatMap((arm) => (arm.probes ?? []).map((row) => [arm.name, withCode(row.label), ...cells(row)]));
  const worst = arms.flatMap((arm) => (arm.worst ?? []).map((row) => [arm.name, ...cells(row)]));
  return {
    worst: worst.length > 0 && panel("Worst cases, by arm", counted(`The mean of each run’s lowest win rate against the probes’ opponents. ${INTERVAL_OF_AN_ARM}.`),
      dataTable(["Arm", "As", "Before", "After", "95% interval"], worst)),
    rest: [
      el("div", { class: "panel wrapping prose" }, section("The probes’ verdicts", dataTable(null, verdicts), el("p", { class: "quiet" }, Object.values(DISGUISED).join(" ")))),
      rows.length > 0 && panel("Probes, by arm", counted(`${INTERVAL_OF_AN_ARM}.`), dataTable(["Arm", "Probe", "As", "Before", "After", "95% interval"], rows)),
    ],
  };
}

function comparisonPage(report) {
  const short = (name) => shortNames().get(name) ?? name;
  const arms = report.arms.map((arm) => ({ ...arm, name: short(arm.name), isRenamed: shortNames().has(arm.name) }));
  const pairs = report.pairs.map((pair) => ({ ...pair, arm: short(pair.arm), baseline: short(pair.baseline) }));
  const runs = arms.flatMap((arm) => arm.runs);
  if (!runs.length) return waitingPage({ exists: true });
  const sizes = [...new Set(runs.flatMap((run) => run.held_out.slice(-1).map((each) => each.games)))];
  const heldOutCounts = `${sizes.join(" or ")} held-out games for each run, side and step, against that run’s own opponent`;
  // A report that an earlier release saved has no curves for its arms.
  const hasBands = arms.some((arm) => arm.held_out && arm.runs.length > 1);
  const reach = Math.max(0.05, ...pairs.flatMap((pair) => [-pair.low, pair.high]));
  const unlike = [...new Set(pairs.flatMap((pair) => pair.unlike))];
  const tables = [...new Set(runs.flatMap((run) => Object.keys(run.tables)))];
  const differing = Object.entries(report.settings).map(([key, values]) => [key, ...values.map(settingInWords)]);
  const probes = armProbes(arms);
  return [
    probes.worst,
    el("div", { class: "charts two" }, (hasBands ? armCharts : eachRunsCharts)(arms, heldOutCounts)),
    armNames(report.arms),
    pairs.length > 0 && panel("Differences on the same held-out games",
      dataTable(["Pair", "Games", "Points", "Against 0", "95% interval", "Over", "Established", "Probes’ warnings"], pairs.map((pair) => [
        `${pair.arm} at step ${pair.step} minus ${pair.baseline} at step ${pair.baseline_step}${pair.side ? `, as ${titled(pair.side)}` : ""}${pair.unlike.length ? " *" : ""}`,
        pair.games, signed(pair.difference && 100 * pair.difference), intervalBar(pair.difference, pair.low, pair.high, [-reach, reach]),
        `${signed(100 * pair.low)} to ${signed(100 * pair.high)}`, pair.over === "seeds" ? "seeds and games" : "games", pair.established ? "yes" : "no",
        warningsInWords(pair.warnings) || "–"])),
      unlike.length > 0 && el("p", { class: "notice warning" }, `* Their held-out games are not alike: see ${unlike.join(", ")}.`)),
    probes.rest,
    lieDifferences(pairs.map((pair) => [`${pair.arm} minus ${pair.baseline}${pair.side ? `, as ${titled(pair.side)}` : ""}`, pair]), "The last held-out games of each run"),
    tables.length > 0 && panel("The last held-out win rate, by table",
      dataTable(["Table", ...runs.map((run) => run.name)], tables.map((name) => [name, ...runs.map((run) => percent(run.tables[name]))]))),
    el("div", { class: "panel wrapping" }, section("Settings that differ",
      differing.length ? dataTable(["Setting", ...arms.map((arm) => arm.name)], differing) : el("p", null, "None but the seed."))),
  ];
}
