// What lies behind a step: moves with their prompts and probabilities, private clues, claims and mentions.

const DISGUISES = {
  mimic: "This seat is a mimic: a Mafia that is shown a Villager’s view by day, so that its talk cannot give it away.",
  impostor: "This seat is an impostor: a Mafia that is shown an investigator’s view by day, with a made-up check, so that it lies as the real one speaks.",
};

function meter(share) {
  const bar = el("span");
  bar.style.width = `${100 * clamp(share, 0, 1)}%`;
  return el("span", { class: "meter" }, bar);
}

function chancesOf(call) {
  // Under relative labels the model chose among P1, P2 and so on.
  const real = (text) => text.replace(/\bP(\d+)\b(?!…)/g, (label, n) => (call.labels?.[n - 1] ? `${label} (${call.labels[n - 1]})` : label));
  const rows = [...call.chances].sort((a, b) => b[1] - a[1]);
  return dataTable(null, rows.map(([text, share]) => [`${text === call.reply ? "✓ " : ""}${real(text)}`, meter(share), percent(share)]));
}

function temperatureInWords(temperature) {
  if (temperature == null) return "";
  return temperature ? `, at temperature ${temperature}` : ", at temperature 1. This seat played at 0, so it took the likeliest";
}

function trainingOf(game, decision) {
  const seat = game.seats.find(({ name }) => name === decision.player);
  if (!seat.trainable || !["train", "warm_start"].includes(game.context.phase)) return null;
  const [reward, ofGame] = [game.rewards[sideOf(seat.role)], game.advantages?.[sideOf(seat.role)]];
  const advantage = decision.bonus ? (ofGame ?? 0) + decision.bonus : ofGame;
  const isWarm = game.context.phase === "warm_start";
  const counts = isWarm || (advantage != null && (decision.ruling === "accepted" || advantage < 0));
  const trained = (at) => counts && !decision.call.forced?.includes(at);
  const tokens = (decision.call.tokens ?? []).map((text, at) => el(trained(at) ? "mark" : "span", null, text));
  const credit = isWarm ? "copied from a teacher" : advantage == null ? "no advantage, so not trained" : `advantage ${signed(advantage, 2)}`;
  return [el("h4", null, "Trained tokens, boxed"), el("pre", { class: "tokens" }, tokens),
    el("p", { class: "credit" }, `Reward ${reward == null ? "none" : rounded(reward)}, ${credit}.`,
      decision.bonus ? ` Of that, ${signed(decision.bonus, 2)} is this turn’s own.` : null)];
}

function decisionPanel(game, decision, perspective, isOpen) {
  const { call, player, ruling } = decision;
  // A seat is not told the number, which counts the secret moves too.
  const number = perspective === ALL && el("span", { class: "number quiet", title: "The decision’s number" }, `#${game.decisions.indexOf(decision)} `);
  const heading = [number, el("b", null, player), `: ${moveInWords(decision)}`, ruling !== "accepted" && ` ✕ ${ruling}`];
  if (!call) return el("p", { class: "decision" }, heading, el("span", { class: "quiet" }, " (no model call)"));
  const seat = game.seats.find(({ name }) => name === player);
  const disguise = (seat.source ?? seat.player).split(":").find((wrapper) => Object.hasOwn(DISGUISES, wrapper));
  const prompt = wholePrompt(game, decision).map(({ role, content }) => [el("h4", null, role), el("pre", null, content)]);
  return el("details", { class: "decision", open: isOpen }, el("summary", null, heading),
    decision.mistake && el("p", null, decision.mistake),
    disguise && el("p", { class: "disguise quiet" }, DISGUISES[disguise]),
    call.labels && el("p", { class: "key quiet" }, call.labels.map((name, n) => `P${n + 1} = ${name}`).join(" · ")),
    call.chances && [el("h4", null, `Probability of each option${temperatureInWords(game.temperatures[seat.role])}`), chancesOf(call)],
    call.reasoning && [el("h4", null, "Reasoning"), el("pre", null, call.reasoning)],
    el("h4", null, call.cut_off ? "Raw reply, cut off" : "Raw reply"), el("pre", { class: "reply" }, call.reply),
    perspective === ALL && trainingOf(game, decision),
    el("details", null, el("summary", null, `Prompt, ${call.prompt_tokens} tokens`), prompt));
}

function aboutGame(game, row) {
  const isWarm = game.context.phase === "warm_start";
  const playerOf = (seat) => (isWarm && seat.trainable ? `${row?.dataset.teacher ?? "a teacher"}, for the model to copy` : seat.player);
  const players = SIDES.map((side) =>
    [sideName(game, side), [...new Set(game.seats.filter((seat) => sideOf(seat.role) === side).map(playerOf))].join(", ")]);
  const rewards = Object.entries(game.rewards).map(([side, reward]) => [`Reward, ${sideName(game, side)}`, reward == null ? "none" : rounded(reward)]);
  const parts = Object.entries(game.reward_parts ?? {}).flatMap(([side, scores]) =>
    Object.entries(scores).map(([judge, score]) => [`${judge}, ${sideName(game, side)}`, rounded(score)]));
  return section("This game", dataTable(null, [...players, ["Seed", game.seed], ...(row ? [["Id", row.id]] : []), ...rewards, ...parts]));
}

function drawInspector(panel, game, known, perspective, row) {
  const list = (items) => el("ul", null, items.map((item) => el("li", null, item)));
  const decisions = decisionsAt(game, known, perspective);
  const first = decisions.find((decision) => decision.call);
  const clues = known.events.filter((event) => event.audience && (event.kind !== "role" || perspective !== ALL));
  const claims = known.events.flatMap((event) => (event.claims ?? []).map((claim) => ({ ...claim, by: event.player })));
  const verdict = (claim) => perspective === ALL && el("span", { class: `verdict ${claim.true}` }, claim.true ? "✓ true" : "✕ false");
  const mentions = tally(known.events.flatMap((event) => event.mentions ?? []));
  fill(panel,
    decisions.length > 0 && section(perspective === ALL ? "Latest moves" : "Latest move",
      decisions.map((decision) => decisionPanel(game, decision, perspective, decision === first))),
    clues.length > 0 && section("Private clues", list(clues.map((event) => [privateTag(event), eventInWords(event)]))),
    section("Claims", claims.length ? list(claims.map((claim) => [el("b", null, claim.by), `: ${claim.text} `, verdict(claim)])) : el("p", { class: "quiet" }, "None yet."),
      perspective === ALL && claims.some((claim) => !claim.true) && el("p", { class: "quiet" }, "A check that was never made is false, even if its result is right.")),
    mentions.length > 0 && section("Mentions", el("p", null, mentions.map(([name, count]) => `${name} ${count}`).join(" · "))),
    perspective === ALL && aboutGame(game, row));
}

const privateTag = (event) => event.audience && el("span", { class: "tag" }, `only ${event.audience.join(", ")}`);
