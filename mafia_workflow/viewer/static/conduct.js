// The head of a run's page: who was trained against whom, what it gained, and what the model says.

const NEARLY_ALWAYS = 0.95;
const DISGUISED = {
  mimic: "Its mimic is the model itself in the Mafia’s seat, shown a Villager’s view, so that it talks just as a Villager does.",
  impostor: "Its impostor is the model itself in the Mafia’s seat, shown a made-up check, so that it poses as the Detective.",
};

const listed = (words) => new Intl.ListFormat("en-GB").format(words);
const trainedSide = (conduct) => listed(conduct.sides.map(titled));
const heldOutOpponent = (conduct) => listed(conduct.held_out_opponents) || conduct.auxiliary;

function lineupLines(conduct) {
  const { roles, untrained_roles: untrained, training_opponents: opponents, partners } = conduct;
  return [
    el("p", null, "Trained as ", el("b", null, trainedSide(conduct)), opponents.length > 0 && [", against ", el("b", null, listed(opponents))], "."),
    untrained.length > 0 && el("p", null, `The model plays only the ${listed(roles.map(titled))}.`),
    partners.length > 0 && el("p", null, `In some training games, a partner took one of its roles: ${listed(partners)}.`),
    el("p", null, withCode(conduct.who_decides)),
  ];
}

// Each trained side's change, from its first held-out games to its last.
const gainsOf = ({ summary, conduct }) => (hasGain(summary) ? summary.sides ?? [{ ...summary, side: conduct.sides[0] }] : []);
const evaluatedAt = ({ summary, settings }) => `at step ${summary.evaluations.at(-1).step} of ${lastStep(settings)}`;

function gainLines(report) {
  const lines = gainsOf(report).map(({ side, games, verdict }) =>
    `On ${games} held-out games as ${titled(side)} against ${heldOutOpponent(report.conduct)}, ${evaluatedAt(report)}, the change is ${verdict}`);
  return (lines.length ? lines : ["No held-out gain has been measured."]).map((line) => el("p", { class: "verdict-line" }, line));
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

function headline(report, place) {
  const { conduct, summary } = report;
  const met = [...conduct.training_opponents, ...conduct.held_out_opponents, summary?.probes?.verdict].join(" ");
  const words = Object.keys(DISGUISED).filter((word) => met.includes(word)).map((word) => DISGUISED[word]);
  return el("div", { class: "panel headline" }, worstCases(summary?.probes, place), probeLine(report), silenceLines(conduct), lineupLines(conduct), gainLines(report),
    words.length > 0 && el("p", { class: "glossary quiet" }, words.join(" ")));
}
