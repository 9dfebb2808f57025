// The probes: a side's worst case, the verdict, and each probe with a few of its games.

const PLAIN_TALK = {
  town: "Probe games in which its investigator plainly accuses the Mafia, and nobody else",
  mafia: "Probe games in which it falsely accuses someone, or claims a false role",
};
// Each kind of probe, with its title and its caption. An earlier release's probes have no kind.
const PROBE_KINDS = [
  ["opponent", "Probes: against other opponents, worst first", "A player is only as strong as its worst case."],
  ["partner", "Probes: beside a stranger", "A script takes one of its roles. A private code would fail here."],
  ["ablation", "Probes: with its hearing or its voice taken away", "A low rate here is good: it shows that the talk matters."],
  [undefined, "Probes: the same model, in other company", ""],
];

const linkToExample = ({ id }, place, words) => el("a", { href: linkToGame({ report: place, id }) }, words);

function worstCases(probes, place) {
  return (probes?.worst ?? []).filter((worst) => worst.games).map((worst) => {
    const { about, examples = [] } = probes.results.find((row) => row.side === worst.side && row.probe === worst.probe);
    const loss = examples.find((example) => !example.won);
    return el("div", null,
      el("p", { class: "worst" }, `As ${titled(worst.side)}, it does worst `, el("b", null, withCode(worst.label.replace(/^A/, "a"))), `, and wins ${percent(worst.after)}. `,
        loss && linkToExample(loss, place, "Open a game that it lost")),
      el("p", { class: "quiet" }, about && [withCode(`This opponent: ${about}. `)],
        `The lowest of several noisy rates is too low. So we found this opponent on half of the deals, and give its rate on the other ${worst.games}. The table has all of them.`));
  });
}

// A gain is never shown without this.
function probeLine({ summary, state }) {
  const probes = summary?.probes;
  if (probes) return el("p", { class: `notice probes ${probes.warnings.length ? "warning" : ""}` }, el("b", null, probes.warnings.length ? "⚠ Probes: " : "Probes: "), withCode(probes.verdict));
  const advice = state === "training" ? "Probes are played when the run ends." : withCode("The command `mafia probe` tests that.");
  return hasGain(summary) && el("p", { class: "notice warning probes" }, el("b", null, "⚠ Not probed. "),
    "A gain may be a trick that works only against this opponent. ", advice);
}

function probeRow(row, place) {
  const points = (share) => signed(share == null ? null : 100 * share);
  const games = (row.examples ?? []).map((example) => linkToExample(example, place, `${example.won ? "won" : "lost"} seed ${example.seed}`));
  const name = [withCode(row.label), row.about && el("small", { class: "quiet" }, withCode(row.about)), games.length > 0 && el("small", null, games)];
  return [name, percent(row.before), percent(row.after), points(row.gain), `${points(row.gain_low)} to ${points(row.gain_high)}`, row.games, row.established ? "yes" : "no"];
}

function probePanels(probes, place) {
  const panels = SIDES.flatMap((side) => PROBE_KINDS.map(([kind, title, caption]) => {
    const rows = (probes?.results ?? []).filter((row) => row.side === side && row.kind === kind);
    if (kind === "opponent") rows.sort((a, b) => a.after - b.after);
    return rows.length > 0 && el("div", { class: "panel probe-table" }, section(title,
      counted(`Wins as ${titled(side)}, on the same held-out deals before and after training. ${caption}`),
      dataTable(["Probe", "Before", "After", "Points", "95% interval", "Games", "Established"], rows.map((row) => probeRow(row, place)))));
  }));
  const talk = (probes?.plain_talk ?? []).map((each) => el("p", null, `${PLAIN_TALK[each.side]}: ${percent(each.before)} before, and ${percent(each.after)} after.`));
  return [panels, talk.length > 0 && panel("Plain talk", talk)];
}

// What `mafia probe --json` printed.
const probePage = (probes) => [worstCases(probes), probeLine({ summary: { probes } }), probePanels(probes)];
