// What a perspective knows at a step. A perspective is ALL, PUBLIC or a seat's name, and a step is a place in the log.

const ALL = "*";
const PUBLIC = "-";
const LEAVING = { death: "died", voted_out: "voted out", shot: "shot" };
const SPEECHES = ["speech", "last_words", "talk"];

// page.py fills the list in.
const sideOf = (role) => (MAFIA_SIDE_ROLES.includes(role) ? "mafia" : "town");
const sees = (perspective, event) => perspective === ALL || !event.audience || event.audience.includes(perspective);

// The steps that a perspective can stand on. The whole deal is one step.
function stepsOf(game, perspective) {
  const dealt = game.events.findLastIndex((event) => event.kind === "role");
  return [...game.events.keys()].filter((at) => at === dealt || (at > dealt && sees(perspective, game.events[at])));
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
  if (role || is_mafia) known.roles.set(target, role ?? killerOf(game));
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

// Which word the game uses is public. A live seat is not told it, and gets the name of the side.
const killerOf = (game) => game.seats.find((seat) => seat.role === "werewolf")?.role ?? "mafia";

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

function firstDifference(one, other) {
  const key = (decision) => JSON.stringify([decision.player, decision.ask, decision.action]);
  const place = one.decisions.findIndex((decision, at) => other.decisions[at] && key(decision) !== key(other.decisions[at]));
  return place < 0 ? null : [one.decisions[place], other.decisions[place]];
}
