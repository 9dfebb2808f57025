// The live page. While a person has a seat, the server sends that seat's view and nothing more.

const QUESTIONS = {
  talk: "Tell your partners whom to kill.", kill: "Whom do you kill?", check: "Whom do you check?", protect: "Whom do you shield?",
  potion: "Do you use a potion?", shoot: "You are out. Whom do you shoot?", last_words: "You are out. Any last words?",
  speech: "Your turn to speak.", floor: "Do you ask for the floor?", interrupt: "Do you overpower the speaker?",
  bid: "What do you bid to speak next?", vote: "Whom do you vote out?", runoff: "Runoff. Whom do you vote out?",
};
const seatChoices = (killer) => ({ none: "None: I watch", town: "A Town seat", mafia: `A ${killer} seat`, any: "Any seat" });
const MOST_BUTTONS = 10;
const PHONE = "(max-width: 700px)";
// A new turn's buttons wait this long after a move, so that the second half of a double tap cannot answer it.
const DOUBLE_CLICK_MILLISECONDS = 500;

// A field whose value outlasts a reload of this tab.
function remembered(field, key) {
  const value = sessionStorage.getItem(key);
  if (value != null && (!field.options || [...field.options].some((option) => option.value === value))) field.value = value;
  field.addEventListener("input", () => sessionStorage.setItem(key, field.value));
  return field;
}

// In characters, as the rules count them.
const lengthOf = (field) => [...field.value].length;

function speechCounter(field, limit) {
  const counter = el("p", { id: "speech-counter" });
  const count = () => {
    const extra = lengthOf(field) - limit;
    counter.className = extra > 0 ? "too-long" : "quiet";
    fill(counter, `${lengthOf(field)} of ${limit} characters`, extra > 0 && `. Shorten it by ${extra} to send it.`);
  };
  field.addEventListener("input", count);
  count();
  return counter;
}

class LiveGame {
  constructor() {
    this.state = {};
    this.asked = 0;
    this.sending = 0;
    this.movedAt = -Infinity;
    const fields = { preset: "Game", town: "Town", mafia: "Mafia", seat: "Your seat" };
    const usual = { town: catalogue.usual_player, mafia: catalogue.usual_player };
    this.selects = Object.fromEntries(Object.keys(fields).map((key) => [key, remembered(
      offer(el("select", { id: `live-${key}` }), catalogue.live[key].map((name) => [name, name]), usual[key]), `live ${key}`)]));
    fill(byId("live-menus"), Object.entries(fields).map(([key, name]) => el("label", null, el("span", { id: `live-${key}-name` }, name), this.selects[key])));
    fill(byId("live-buttons"),
      el("button", { class: "primary", onclick: (event) => event.detail < 2 && attempt(() => this.start()) }, "Start a game"),
      el("button", { id: "live-stop", hidden: true, onclick: () => attempt(() => this.stop()) }, "Stop this game"));
    this.selects.town.addEventListener("change", () => this.followTown());
    byId("live-menus").addEventListener("change", () => this.nameSides());
    this.followTown();
    this.nameSides();
    this.tick();
  }

  // As the chosen game's rules call them.
  nameSides() {
    const game = { cast: catalogue.casts[this.selects.preset.value] };
    fill(byId("live-mafia-name"), sideName(game, "mafia"));
    offer(this.selects.seat, Object.entries(seatChoices(titled(killerOf(game)))), this.selects.seat.value);
    const { town, mafia, seat } = this.chosen();
    byId("live-pauses").hidden = seat === "none" || town === mafia;
  }

  // The other side has Town's player too, until the reader chooses one for it.
  followTown() {
    const { town } = this.chosen();
    if (sessionStorage.getItem("live mafia") != null || !catalogue.live.mafia.includes(town)) return;
    this.selects.mafia.value = town;
  }

  chosen() {
    return Object.fromEntries(Object.entries(this.selects).map(([key, select]) => [key, select.value]));
  }

  async start() {
    const { id, over } = await api("live");
    if (id && !over && !confirm("A game is being played. End it, and start another?")) return;
    await this.ask("live/start", this.chosen());
  }

  async stop() {
    if (confirm("Stop this game? It cannot be continued.")) await this.ask("live/stop", { id: this.state.id });
  }

  async tick() {
    // A poll would overtake a start or a move that is on its way, and bring the state from before it.
    if (!byId("live").hidden && !this.sending) {
      // A game that was played to its end stays on the page, to be saved, whatever another page starts.
      const isKept = this.state.over && !this.state.error;
      await attempt(() => (isKept ? this.draw() : this.ask("live")), "live");
    }
    setTimeout(() => this.tick(), 450);
  }

  // An answer that a later request has overtaken is dropped.
  async ask(path, body) {
    const asked = ++this.asked;
    this.sending += Boolean(body);
    const state = await api(path, null, body).finally(() => { this.sending -= Boolean(body); });
    if (asked !== this.asked) return;
    if (state.id !== this.state.id) this.beginGame(state);
    // The board draws again only for another object.
    if (JSON.stringify(state.game) === JSON.stringify(this.state.game)) state.game = this.state.game;
    this.state = state;
    this.draw();
  }

  // Nothing of the game before is left on the page, whichever page started this one.
  beginGame({ choice, rules }) {
    this.step = 0;
    this.board = new Board();
    failures.delete("reader");
    fill(byId("live-board"));
    fill(byId("live-rules"), rules && el("details", { class: "panel" }, el("summary", null, "Rules"), el("pre", null, rules)));
    // A menu that the reader has changed stays as it is.
    for (const [key, value] of Object.entries(choice ?? {})) if (sessionStorage.getItem(`live ${key}`) == null) this.selects[key].value = value;
    this.nameSides();
  }

  // A watcher is shown one more step each time. A person sees all that their seat knows.
  draw() {
    const { id, game, you, turn, over, error } = this.state;
    const perspective = game?.me ?? ALL;
    if (game) this.step = stepsOf(game, perspective).find((step) => step > this.step && !you && !error) ?? game.events.length - 1;
    const isUpToDate = !game || this.step === game.events.length - 1;
    const thinking = (isUpToDate && this.state.thinking) || [];
    if (game && !this.board.element.isConnected) fill(byId("live-board"), this.board.element);
    if (game) this.board.show(game, this.step, perspective, { title: you ? `You are ${you}` : "", thinking });
    const hasEnded = over && isUpToDate;
    const prompt = JSON.stringify([id, turn?.id ?? this.status(thinking), hasEnded]);
    this.drawStanding(hasEnded);
    if (prompt === this.prompt) return;
    this.prompt = prompt;
    fill(byId("live-turn"), hasEnded ? this.ending() : turn ? this.form(turn) : el("p", { class: "notice", role: "status" }, this.status(thinking)));
  }

  // What holds whoever's turn it is: that you have left the game, and that a model cannot be reached.
  drawStanding(hasEnded) {
    const { id, game, you, troubles = [], over } = this.state;
    const exit = game?.events.find((event) => event.kind in LEAVING && event.target === you);
    const canStop = Boolean(id) && !over;
    const key = JSON.stringify([id, exit, troubles, hasEnded, canStop]);
    if (key === this.standing) return;
    this.standing = key;
    const how = exit && `${exit.kind === "death" ? "" : "were "}${LEAVING[exit.kind]}`;
    fill(byId("live-standing"),
      exit && el("p", { class: "notice out", role: "status" }, `You ${how}, and are out of the game.`, !over && " You still win if your side does."),
      troubles.map((trouble) => el("p", { class: "notice warning", role: "alert" }, `⚠ ${trouble}`)));
    const playing = canStop && id;
    if (playing !== this.playing) byId("live-setup").open = !(playing && matchMedia(PHONE).matches);
    this.playing = playing;
    byId("live-stop").hidden = !canStop;
  }

  status(thinking) {
    if (!this.state.id) return "Choose a game and its players.";
    if (this.state.loading) return "Loading the players…";
    if (thinking.length) return `${thinking.join(", ")} ${thinking.length > 1 ? "are" : "is"} thinking…`;
    return this.state.you ? "The others are moving…" : "The game is being played…";
  }

  ending() {
    const { game, error } = this.state;
    const button = (label, action) => el("button", { onclick: () => attempt(action) }, label);
    return el("div", { class: `panel ending ${error ? "warning" : ""}` },
      el("b", null, error ? `⚠ The game has stopped. ${error}` : this.result()),
      game && el("p", null, game.seats.map(({ name, role }) => `${name}: ${titled(role)}`).join(" · ")),
      el("div", { class: "buttons" }, game && [button("Replay", () => this.replay()), button("Save", () => this.save())], button("Play again", () => this.start())));
  }

  result() {
    const { game, you } = this.state;
    const side = you && sideOf(game.seats.find((seat) => seat.name === you).role);
    const own = !side || !SIDES.includes(game.outcome) ? "" : game.outcome === side ? " You won." : " You lost.";
    return `The game is over. ${game.events.at(-1).line}${own}`;
  }

  async replay() {
    const { id } = await api("live/keep", null, { id: this.state.id });
    catalogue = await data.catalogue();
    route = {};
    await go({ page: "replay", id });
  }

  async save() {
    const trace = await api("live/trace", { id: this.state.id });
    download(`game-${trace.seed}.jsonl`, "application/jsonl", `${JSON.stringify(trace)}\n`);
  }

  form(turn) {
    const takesText = turn.options.some((option) => option.takes_text);
    const text = takesText && remembered(el("textarea", { id: "speech", rows: 2, "aria-label": "Your speech", placeholder: "Your speech. Leave it empty to say nothing." }), `draft ${turn.id}`);
    const counter = text && speechCounter(text, turn.limit);
    const send = (event, option) => event.detail < 2 && attempt(async () => {
      if (turn.options[option].takes_text && lengthOf(text) > turn.limit) return text.focus();
      this.movedAt = performance.now();
      fields.disabled = true;
      await this.ask("live/move", { turn: turn.id, option, text: text ? text.value : "" }).finally(() => { fields.disabled = false; });
    });
    const list = offer(el("select", { "aria-label": "Your move" }), turn.options.map((option, n) => [n, option.label]));
    const choices = turn.options.length > MOST_BUTTONS
      ? [remembered(list, `choice ${turn.id}`), el("button", { class: "primary", onclick: (event) => send(event, Number(list.value)) }, "Play this")]
      : turn.options.map((option, n) => el("button", { onclick: (event) => send(event, n) }, option.label));
    const fields = el("fieldset", { class: "buttons", disabled: true }, choices);
    setTimeout(() => { fields.disabled = false; }, Math.max(0, this.movedAt + DOUBLE_CLICK_MILLISECONDS - performance.now()));
    const credits = turn.credits ? ` You have ${turn.credits} credit(s).` : "";
    const question = el("b", null, (QUESTIONS[turn.ask] ?? `Whom do you ${turn.ask}?`) + credits);
    const role = el("span", { class: "quiet" }, this.state.game.events[0].line);
    return el("div", { class: "panel turn", "data-turn": turn.id }, el("p", null, question, " ", role), text, counter, fields);
  }
}
