// The page for several runs together.

const WARNINGS = { tell: "wins by a tell", not_listening: "does not listen", private_code: "uses a private code" };
const warningsInWords = (warnings = []) => warnings.map((name) => WARNINGS[name] ?? name).join(", ");
const ratePoints = (figures) => figures.filter((each) => each.win_rate != null).map((each) => [each.step, each.win_rate, each.low, each.high]);
const SIDES = ["town", "mafia"];

// Runs that differ only in their seed make one arm, whose curve is their mean.
function armCharts(arms, heldOutCounts) {
  const band = "Each line is an arm’s mean, and its band the 95% interval over training seeds";
  const nameOfArm = (arm) => `${arm.name} (${arm.runs.length > 1 ? `${arm.runs.length} seeds` : "one seed, so no band"})`;
  const curves = (pointsOf) => arms.map((arm) => ({ name: nameOfArm(arm), area: true, points: pointsOf(arm) }));
  const heldOut = (arm, side) => arm.held_out.filter((each) => each.side === side);
  // An arm that plays both sides has the figures of its own side. Any other also has its opponent's.
  const heard = (arm, side) => (heldOut(arm, side).length ? heldOut(arm, side) : arm.held_out);
  return [
    SIDES.map((side) => chart(`Held-out win rate as ${titled(side)}, by arm`, `${heldOutCounts}. ${band}`, curves((arm) => ratePoints(heldOut(arm, side))), wholePercent)),
    chart("Training wins after any warm start, by arm", `Each step’s training games. ${band}`, curves((arm) => ratePoints(arm.training)), wholePercent),
    SIDES.map((side) => chart(`Held-out lie rate of ${titled(side)}, by arm`, `${heldOutCounts}. ${band}`,
      curves((arm) => lieSeries(arm.name, heard(arm, side), side).points), wholePercent)),
  ];
}

function eachRunsCharts(runs, heldOutCounts) {
  return [
    chart("Held-out win rate, with its 95% interval", heldOutCounts, runs.map((run) => ({ name: run.name, points: ratePoints(run.held_out) })), wholePercent),
    chart("Training wins after any warm start, rolling", "Each run’s training games, against its own opponents",
      runs.map((run) => rolling({ name: run.name, points: run.training })), wholePercent),
    SIDES.map((side) => chart(`Held-out lie rate of ${titled(side)}`, heldOutCounts, runs.map((run) => lieSeries(run.name, run.held_out, side)), wholePercent)),
  ];
}

function armProbes(arms) {
  const verdicts = arms.flatMap((arm) => arm.runs).map((run) => [run.name, withCode(run.verdict ?? "Not probed, so a gain may be a trick that works only against its opponent.")]);
  const rows = arms.flatMap((arm) => (arm.probes ?? []).map((row) =>
    [arm.name, withCode(row.label), titled(row.side), percent(row.before), percent(row.win_rate), row.low == null ? "one seed" : interval(row)]));
  return [
    el("div", { class: "panel wrapping prose" }, section("The probes’ verdicts", dataTable(null, verdicts))),
    rows.length > 0 && panel("Probes, by arm", counted("Each probe’s own games. The interval is over training seeds."),
      dataTable(["Arm", "Probe", "As", "Before", "After", "95% interval"], rows)),
  ];
}

function comparisonPage({ arms, settings, pairs }) {
  const runs = arms.flatMap((arm) => arm.runs);
  if (!runs.length) return waitingPage({ exists: true });
  const sizes = [...new Set(runs.flatMap((run) => run.held_out.slice(-1).map((each) => each.games)))];
  const heldOutCounts = `${sizes.join(" or ")} held-out games a run at each step, against that run’s own opponent`;
  // A report that an earlier release saved has no curves for its arms.
  const hasBands = arms.some((arm) => arm.held_out && arm.runs.length > 1);
  const reach = Math.max(0.05, ...pairs.flatMap((pair) => [-pair.low, pair.high]));
  const unlike = [...new Set(pairs.flatMap((pair) => pair.unlike))];
  const tables = [...new Set(runs.flatMap((run) => Object.keys(run.tables)))];
  const differing = Object.entries(settings).map(([key, values]) => [key, ...values.map(settingInWords)]);
  return [
    el("div", { class: "charts two" }, hasBands ? armCharts(arms, heldOutCounts) : eachRunsCharts(runs, heldOutCounts)),
    pairs.length > 0 && panel("Differences on the same held-out games",
      dataTable(["Pair", "Games", "Points", "Against 0", "95% interval", "Over", "Established", "Probes’ warnings"], pairs.map((pair) => [
        `${pair.arm} at step ${pair.step} minus ${pair.baseline} at step ${pair.baseline_step}${pair.side ? `, as ${titled(pair.side)}` : ""}${pair.unlike.length ? " *" : ""}`,
        pair.games, signed(pair.difference && 100 * pair.difference), intervalBar(pair.difference, pair.low, pair.high, [-reach, reach]),
        `${signed(100 * pair.low)} to ${signed(100 * pair.high)}`, pair.over === "seeds" ? "training seeds" : "games", pair.established ? "✓ yes" : "no",
        warningsInWords(pair.warnings) || "–"])),
      unlike.length > 0 && el("p", { class: "notice warning" }, `* Their held-out games are not alike: see ${unlike.join(", ")}.`)),
    armProbes(arms),
    lieDifferences(pairs.map((pair) => [`${pair.arm} minus ${pair.baseline}`, pair]), "The last held-out games of each run"),
    tables.length > 0 && panel("The last held-out win rate, by table",
      dataTable(["Table", ...runs.map((run) => run.name)], tables.map((name) => [name, ...runs.map((run) => percent(run.tables[name]))]))),
    el("div", { class: "panel wrapping" }, section("Settings that differ",
      differing.length ? dataTable(["Setting", ...arms.map((arm) => arm.name)], differing) : el("p", null, "None but the seed."))),
  ];
}
