// The head of a run's page: who was trained against whom, whether the gain survives the probes, and what the model says.

const NEARLY_ALWAYS = 0.95;
const PLAIN_TALK = {
  town: "Probe games in which its investigator plainly accuses the Mafia, and nobody else",
  mafia: "Probe games in which it falsely accuses someone, or claims a false role",
};

const listed = (words) => new Intl.ListFormat("en-GB").format(words);
const trainedSide = (conduct) => listed(conduct.sides.map(titled));
const heldOutOpponent = (conduct) => listed(conduct.held_out_opponents) || conduct.auxiliary;

function lineupLines(conduct) {
  const { roles, untrained_roles: untrained, training_opponents: opponents, partners } = conduct;
  return [
    el("p", { class: "lineup" }, "Trained as ", el("b", null, trainedSide(conduct)), opponents.length > 0 && [", against ", el("b", null, listed(opponents))], "."),
    untrained.length > 0 && el("p", null, `The model plays only the ${listed(roles.map(titled))}.`),
    partners.length > 0 && el("p", null, `In some training games, a partner took one of its roles: ${listed(partners)}.`),
    el("p", null, withCode(conduct.who_decides)),
  ];
}

function gainLine({ summary, conduct, settings }) {
  if (!hasGain(summary)) return el("p", { class: "verdict-line" }, "No held-out gain has been measured.");
  const when = `at step ${summary.evaluations.at(-1).step} of ${lastStep(settings)}`;
  return el("p", { class: "verdict-line" }, `On ${summary.games} held-out games against ${heldOutOpponent(conduct)}, ${when}, the change is ${summary.verdict}`);
}

// A gain is never shown without this.
function probeLine({ summary, state }) {
  const probes = summary?.probes;
  if (probes) return el("p", { class: `notice probes ${probes.warnings.length ? "warning" : ""}` }, el("b", null, probes.warnings.length ? "⚠ Probes: " : "Probes: "), withCode(probes.verdict));
  const advice = state === "training" ? "Probes are played when the run ends." : withCode("The command `mafia probe` tests that.");
  return hasGain(summary) && el("p", { class: "notice warning probes" }, el("b", null, "⚠ Not probed. "),
    "A gain may be a trick that works only against this opponent. ", advice);
}

// Of a side's turns to speak, before or after training.
function silentShare(speeches, side, when) {
  const byRole = [...new Map(speeches.filter((each) => each.side === side && each.when === when).map((each) => [each.role, each])).values()];
  return sum(byRole.map((each) => each.silent_turns)) / sum(byRole.map((each) => each.turns));
}

function silenceLines({ sides, speeches = [] }) {
  return sides.filter((side) => silentShare(speeches, side, "after") >= NEARLY_ALWAYS).map((side) =>
    el("p", { class: "notice warning silence" }, el("b", null, `⚠ The trained ${titled(side)} stays silent. `),
      `It says nothing in ${percent(silentShare(speeches, side, "after"))} of its held-out turns to speak, against ${percent(silentShare(speeches, side, "before"))} before training.`));
}

function speechPanel({ speeches = [] }, place) {
  const example = ({ text, share, id, at }) => el("li", null, el("b", null, percent(share)),
    el("a", { href: linkToGame({ report: place, id, step: at }), title: "Open a game in which this happens" }, text ? el("q", null, text) : "says nothing"));
  const column = (role, when) => {
    const own = speeches.filter((each) => each.role === role && each.when === when);
    return own.length > 0 && el("div", { "data-speeches": `${role} ${when}` },
      el("h4", null, `${titled(role)}, ${when} (step ${own[0].step}, ${own[0].turns} turns)`), el("ul", null, own.map(example)));
  };
  const roles = [...new Set(speeches.map((each) => each.role))].sort();
  return roles.length > 0 && panel("What the model says most often",
    counted("Shares of its turns to speak in held-out games. A name is shown as that player’s true role. Each line opens a game."),
    roles.map((role) => el("div", { class: "speeches" }, column(role, "before"), column(role, "after"))));
}

function probePanel(probes) {
  const points = (share) => signed(share == null ? null : 100 * share);
  return probes?.results.length > 0 && panel("Probes: the same model, in other company",
    counted("Each probe plays games of its own, before and after training, so its rates are not the run’s held-out ones."),
    dataTable(["Probe", "As", "Before", "After", "Points", "95% interval", "Games", "Established"], probes.results.map((row) => [
      withCode(row.label), titled(row.side), percent(row.before), percent(row.after), points(row.gain),
      `${points(row.gain_low)} to ${points(row.gain_high)}`, row.games, row.established ? "✓ yes" : "no"])),
    (probes.plain_talk ?? []).map((talk) => el("p", null, `${PLAIN_TALK[talk.side]}: ${percent(talk.before)} before, and ${percent(talk.after)} after.`)));
}

const headline = (report) => el("div", { class: "panel headline" }, lineupLines(report.conduct), probeLine(report), silenceLines(report.conduct), gainLine(report));

// What `mafia probe --json` printed.
const probePage = (probes) => [probeLine({ summary: { probes } }), probePanel(probes)];
