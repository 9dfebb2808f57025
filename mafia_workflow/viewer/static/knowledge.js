// What a perspective knows at a step. A perspective is ALL, PUBLIC or a seat's name, and a step is a place in the log.

const ALL = "*";
const PUBLIC = "-";
const SIDES = ["town", "mafia"];
const LEAVING = { death: "died", voted_out: "voted out", shot: "shot" };
// The kinds of event that each verb leaves in the log. Winning the floor is not one: the draft may never be spoken.
const EFFECTS = {
  speak: ["speech", "last_words"], overpower: ["overpower"], vote: ["ballots"], talk: ["talk"], kill: ["kill"],
  check: ["check"], protect: ["protect"], heal: ["heal"], poison: ["poison"], shoot: ["shot"],
};
const SPEECHES = ["speech", "last_words", "talk"];

// page.py fills the list in.
const sideOf = (role) => (MAFIA_SIDE_ROLES.includes(role) ? "mafia" : "town");
const sees = (perspective, event) => perspective === ALL || !event.audience || event.audience.includes(perspective);

// The steps that a perspective can stand on. The whole deal is one step.
function stepsOf(game, perspective) {
  const dealt = game.events.findLastIndex((event) => event.kind === "role");
  return [...game.events.keys()].filter((at) => at === dealt || (at > dealt && sees(perspective, game.events[at])));
}

// The steps of several games side by side, as lists with a place in each log. They keep to the same night, talk or vote,
// and count only what the perspective sees, so no board runs ahead for a secret reason.
function alignedSteps(games, perspective) {
  const byPhase = games.map((game) => Map.groupBy(stepsOf(game, perspective), (at) => phaseAt(game, at)));
  const phases = [...new Set(byPhase.flatMap((steps) => [...steps.keys()]))].sort((a, b) => a - b);
  let places = [];
  return phases.flatMap((phase) => {
    const own = byPhase.map((steps) => steps.get(phase) ?? []);
    return Array.from({ length: Math.max(...own.map((steps) => steps.length)) }, (_, n) => (places = own.map((steps, game) => steps[n] ?? places[game])));
  });
}

// A number that rises at each nightfall, dawn, start of the talk and first ballot.
function phaseAt(game, at) {
  const parts = { death: 1, quiet_night: 1, day: 2, ballots: 3 };
  const perNight = 4;
  const later = (phase, { kind }) => {
    const night = phase - (phase % perNight);
    return kind === "night" ? night + perNight : Math.max(phase, night + (parts[kind] ?? 0));
  };
  return game.events.slice(0, at + 1).reduce(later, 0);
}

function knowledge(game, step, perspective) {
  const steps = stepsOf(game, perspective);
  const at = steps.findLast((each) => each <= step) ?? steps[0];
  const events = game.events.map((event, at) => ({ ...event, at })).filter((e) => e.at <= at && sees(perspective, e));
  const known = { at, events, roles: new Map(), cleared: new Set(), gone: new Map(), night: false, day: 0 };
  for (const event of events) {
    if (event.kind === "role") for (const name of [event.player, ...(event.players ?? [])]) known.roles.set(name, event.role);
    else if ("is_mafia" in event) learnFromCheck(known, event, game);
    else if (event.role) known.roles.set(event.target, event.role);
    if (event.kind in LEAVING) known.gone.set(event.target, LEAVING[event.kind]);
    if (event.kind === "night") known.night = true;
    if (["day", "death", "quiet_night"].includes(event.kind)) known.night = false;
    known.day = event.day;
  }
  known.now = at === steps[0] ? null : events.at(-1);
  return known;
}

// A check may be fooled, so it never replaces a role that is known.
function learnFromCheck(known, { target, role, is_mafia }, game) {
  if (known.roles.has(target)) return;
  const mayBeFooled = role === "villager" && game.cast.includes("possessed");
  if ((role && !mayBeFooled) || is_mafia) known.roles.set(target, role ?? killerOf(game));
  else known.cleared.add(target);
}

// A speaker knows their own lie.
const knowsIfTrue = (perspective, event) => perspective === ALL || perspective === event.player;

// The first step at which a speech or a reply that this perspective may read holds the text.
function stepOfText(game, text, perspective) {
  const holds = (words) => words?.toLowerCase().includes(text.toLowerCase());
  const said = game.events.findIndex((event) => sees(perspective, event) && holds(event.text));
  return said >= 0 ? said : game.decisions.find((d) => [ALL, d.player].includes(perspective) && holds(d.call?.reply))?.at;
}

// The names that a game's rules use are public.
const killerOf = (game) => (game.cast.includes("werewolf") ? "werewolf" : "mafia");
const sideName = (game, side) => (side === "town" ? "Town" : killerOf(game) === "werewolf" ? "Werewolves" : "Mafia");
// A check takes the Possessed for a Villager, so where there is one, it shows only what a player is not.
const clearedName = (game) => (game.cast.includes("possessed") ? `not ${titled(killerOf(game))}` : "Town");

// The round of moves that led to this step. A seat knows only its own.
function decisionsAt(game, known, perspective) {
  const made = game.decisions.filter((d) => d.at <= known.at && (perspective === ALL || d.player === perspective));
  const last = made.filter((decision) => decision.at === made.at(-1).at);
  return last.sort((a, b) => (b.player === known.now?.player) - (a.player === known.now?.player));
}

function wholePrompt(game, decision) {
  let chat = [];
  for (const each of game.decisions.filter((other) => other.player === decision.player && other.call)) {
    chat = [...chat.slice(0, each.call.kept), ...each.call.prompt];
    if (each === decision) break;
    chat.push({ role: "assistant", content: each.call.reply });
  }
  return chat;
}

function moveInWords({ action, mistake }) {
  if (!action) return `no readable move (${mistake})`;
  if (action.verb === "speak") return action.text ? `“${action.text}”` : "silence";
  return [action.verb, action.target, action.bid, action.text && `“${action.text}”`].filter((part) => part != null).join(" ");
}

// The first pair of decisions that differ.
function firstDifference(one, other) {
  const key = (decision) => JSON.stringify([decision.player, decision.ask, decision.action, decision.ruling]);
  const place = one.decisions.findIndex((decision, at) => other.decisions[at] && key(decision) !== key(other.decisions[at]));
  return place < 0 ? null : [one.decisions[place], other.decisions[place]];
}

// Where in the log a decision first shows. A sealed one shows only after the others of its round, if at all.
function placeOfEffect(game, decision) {
  const { player, action, ruling, at } = decision;
  const ends = game.decisions.find((later) => later.at > at && later.player === player)?.at ?? game.events.length;
  const shows = (event) => (ruling === "accepted"
    ? event.player === player || event.ballots?.some(([voter]) => voter === player)
    : ["warning", "forfeit"].includes(event.kind) && event.audience.includes(player));
  const isItsKind = (event) => ruling !== "accepted" || EFFECTS[action.verb]?.includes(event.kind);
  const found = game.events.findIndex((event, place) => place >= at && place < ends && event.day === game.events[at]?.day && shows(event) && isItsKind(event));
  return found < 0 ? null : found;
}

// Whether a perspective knows of a decision: its own, or one whose effect it sees.
function knowsOf(game, decision, perspective) {
  const place = placeOfEffect(game, decision);
  return [ALL, decision.player].includes(perspective) || (place != null && sees(perspective, game.events[place]));
}
