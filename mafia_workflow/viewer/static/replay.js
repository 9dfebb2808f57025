// The replay page. Its address holds the game, the filters, the step, the perspective and the game beside it.

const STEP_MILLISECONDS = 1100;

class Replay {
  constructor() {
    this.boards = [0, 1].map((board) => new Board({
      onFollow: (name) => go({ seat: route.seat === name ? PUBLIC : name }),
      onStep: (at) => this.toStep(this.steps.find((places) => places[board] >= at) ?? this.steps.at(-1)),
    }));
    this.finder = new Finder();
    this.turn = 0;
    fill(byId("boards"), el("p", { class: "quiet" }, "Reading the games…"));
    const on = (id, event, action) => byId(id).addEventListener(event, () => attempt(() => action(byId(id).value)));
    on("dataset", "change", (dataset) => this.toDataset(this.finder.dataset(dataset)));
    on("rival", "change", (place) => go({ beside: this.peers[place]?.dataset.name, other: this.peers[place]?.id }));
    on("perspective", "change", (seat) => go({ seat: seat === ALL ? null : seat }));
    on("seed", "change", (seed) => this.toSeed(seed.trim()));
    for (const id of FILTERS) on(id, "change", (value) => go({ [id]: value, ...(id === "text" && value && { step: null }) }));
    // A field that has been used hands the arrow keys back.
    for (const id of ["seed", "text"]) byId(id).addEventListener("change", () => byId(id).blur());
    on("scrubber", "input", (place) => this.toStep(this.steps[place]));
    on("back", "click", () => this.stepBy(-1));
    on("forward", "click", () => this.stepBy(1));
    on("previous-game", "click", () => this.gameBy(-1));
    on("next-game", "click", () => this.gameBy(1));
    on("play", "click", () => this.setPlaying(!this.playing));
    addEventListener("keydown", (event) => this.onKey(event));
  }

  onKey(event) {
    // A closed menu would take a key as a choice, and a stray one could show the hidden roles. Space and Enter open it.
    const isOnMenu = event.target.matches("select");
    const isPlain = !(event.altKey || event.ctrlKey || event.metaKey);
    const wouldChoose = (event.key.length === 1 && event.key !== " ") || event.key.startsWith("Page");
    if (event.target === byId("perspective") && isPlain && wouldChoose) event.preventDefault();
    const isOwnKey = event.target.matches("input, textarea") || (event.key === " " && (isOnMenu || event.target.matches("button, summary")));
    const action = {
      ArrowLeft: () => this.stepBy(-1),
      ArrowRight: () => this.stepBy(1),
      ArrowUp: () => this.gameBy(-1),
      ArrowDown: () => this.gameBy(1),
      Home: () => this.stepBy(-Infinity),
      End: () => this.stepBy(Infinity),
      " ": () => this.setPlaying(!this.playing),
    }[event.key];
    if (!action || isOwnKey || byId("replay").hidden || !isPlain) return;
    event.preventDefault();
    if (this.game) action();
  }

  // It stays on the same seed, if the dataset has it.
  async toDataset(dataset) {
    const rows = await this.finder.rows(dataset);
    await this.toGame(rows.find((row) => row.seed === this.game?.seed) ?? rows[0], Object.fromEntries(COMPANY.map((filter) => [filter, null])));
  }

  async toSeed(seed) {
    if (!seed) return;
    const row = await this.finder.first(this.dataset, (each) => each.seed === seed);
    if (!row) throw new Error(`No game here has seed ${seed}.`);
    await this.toGame(row, noFilters());
  }

  toGame(row, more) {
    return go({ dataset: row.dataset.name, id: row.id, step: null, otherStep: null, ...more }, !this.playing);
  }

  toStep([step, otherStep]) {
    return go({ step, otherStep }, false);
  }

  async draw() {
    const turn = ++this.turn;
    const { finder } = this;
    const asked = await finder.named(route);
    const dataset = asked?.dataset ?? finder.dataset(route.dataset) ?? catalogue.datasets[0];
    const everyRow = await finder.rows(dataset);
    const rows = asked ? await finder.matching(dataset, route) : [];
    const row = rows.find((each) => each.place >= asked.place) ?? rows[0];
    const peers = row ? await finder.peers(row) : [];
    const alike = peers.filter((each) => each.dataset.name === finder.dataset(route.beside)?.name);
    const peer = [...alike, ...peers].find((each) => each.id === route.other) ?? alike[0];
    const games = await Promise.all([row, peer].filter(Boolean).map((each, n) => finder.game(`game ${n}`, each)));
    if (turn !== this.turn) return;
    Object.assign(this, { dataset, rows, row, peers, game: games[0] });
    // The address now names what is shown, whatever led here.
    if (row) settle({ dataset: dataset.name, id: row.id, game: null, other: peer?.id, ...(!peer && { beside: null }), ...(row !== asked && { step: null }) });
    offer(byId("dataset"), catalogue.datasets.map(({ id, name }) => [id, name]), dataset.id);
    const choices = [["", peers.length ? "Nothing" : "No other game on this seed"], ...peers.map((each, n) => [n, nameOf(each)])];
    offer(byId("rival"), choices, peer ? peers.indexOf(peer) : "");
    this.offerCompany(everyRow);
    fill(byId("sample"), dataset.is_sample && el("p", { class: "notice" }, withCode("This page holds only a sample of the run’s games. `mafia view` on its folder has them all.")));
    for (const id of FILTERS) {
      // A filter that has not changed is left alone, because the reader may be typing a new one.
      if (this.filters?.[id] !== route[id]) byId(id).value = route[id] ?? "";
    }
    this.filters = { ...route };
    if (row) return this.drawGames(games, [row, peer]);
    for (const id of ["position", "difference"]) fill(byId(id));
    fill(byId("boards"), asked ? this.noMatch() : this.deadLink());
  }

  // A filter with nothing to choose from is left out.
  offerCompany(rows) {
    for (const filter of COMPANY) {
      const values = [...new Set([...rows.map((row) => row[filter]), route[filter]].filter(Boolean))].sort(new Intl.Collator("en", { numeric: true }).compare);
      offer(byId(filter), [["", "Any"], ...values.map((value) => [value, value])], route[filter] ?? "");
      byId(filter).parentElement.hidden = values.length < 2 && !route[filter];
    }
  }

  noMatch() {
    const isHiding = route.text && route.seat;
    return el("p", { class: "panel" }, "No game matches these filters.", isHiding && " Text is searched only where this perspective can read it.");
  }

  deadLink() {
    const toTheList = () => go({ id: null, step: null, beside: null, other: null, ...noFilters() });
    return el("p", { class: "panel" }, "The game that this link names is not among these. ", el("button", { onclick: toTheList }, "Show the games here"));
  }

  drawGames(games, rows) {
    const seats = this.game.seats.map(({ name }) => [name, `${name} alone`]);
    const perspectives = [[ALL, "All-seeing"], [PUBLIC, "Public"], ...seats];
    // A game that lacks the followed player is watched as the public.
    const perspective = perspectives.some(([name]) => name === (route.seat ?? ALL)) ? route.seat ?? ALL : PUBLIC;
    offer(byId("perspective"), perspectives, perspective);
    this.steps = alignedSteps(games, perspective);
    const step = route.step ?? (route.text && stepOfText(this.game, route.text, perspective));
    // One game may wait for the other, so several steps can have the same place in its log.
    const at = (this.steps.findLast(([own]) => own <= Number(step)) ?? this.steps[0])[0];
    const alike = this.steps.filter(([own]) => own === at);
    this.stepPlace = this.steps.indexOf(alike.find(([, other]) => other === Number(route.otherStep)) ?? alike[0]);
    const difference = games[1] && firstDifference(...games);
    const isKnown = difference && difference.every((decision, n) => knowsOf(games[n], decision, perspective));
    const boards = this.boards.slice(0, games.length);
    byId("boards").classList.toggle("pair", games.length > 1);
    if (byId("boards").children.length !== boards.length || !boards[0].element.isConnected) fill(byId("boards"), boards.map((board) => board.element));
    boards.forEach((board, n) => board.show(games[n], this.steps[this.stepPlace][n], perspective, {
      title: nameOf(rows[n]),
      row: rows[n],
      marked: isKnown ? placeOfEffect(games[n], difference[n]) : null,
      found: route.text,
    }));
    fill(byId("difference"), games[1] && this.comparison(games, difference, isKnown));
    byId("winner").querySelector("[value=mafia]").textContent = sideName(this.game, "mafia");
    Object.assign(byId("scrubber"), { max: this.steps.length - 1, value: this.stepPlace });
    const number = this.rows.indexOf(this.row);
    if (document.activeElement !== byId("seed")) byId("seed").value = this.game.seed;
    offer(byId("seeds"), [...new Set(this.rows.slice(number, number + 200).map((row) => row.seed))].map((seed) => [seed, ""]));
    fill(byId("position"), `Step ${this.stepPlace + 1} of ${this.steps.length} · game ${(number + 1).toLocaleString("en")} of ${this.rows.length.toLocaleString("en")}${this.dataset.is_sample ? " in this sample" : ""}`);
  }

  comparison(games, difference, isKnown) {
    const note = (...words) => el("p", { class: "notice" }, words);
    if (!difference) return note("Every move is the same in both games.");
    if (!isKnown) return note("≠ These games first differed in secret. The all-seeing perspective shows how.");
    const effects = games.map((game, n) => placeOfEffect(game, difference[n]) ?? difference[n].at);
    const step = this.steps.find((places) => places.every((at, n) => at >= effects[n])) ?? this.steps.at(-1);
    const [one, other] = difference.map((decision) => `${decision.player}: ${moveInWords(decision)}`);
    return note(`≠ First differing move. ${one}, against ${other}. `, el("button", { onclick: () => this.toStep(step) }, "Go to it"));
  }

  stepBy(count) {
    return this.game && this.toStep(this.steps[clamp(this.stepPlace + count, 0, this.steps.length - 1)]);
  }

  gameBy(count) {
    const row = this.row && this.rows[this.rows.indexOf(this.row) + count];
    return Boolean(row) && this.toGame(row);
  }

  setPlaying(playing) {
    clearTimeout(this.timer);
    this.playing = playing;
    fill(byId("play"), playing ? "Pause" : "Play");
    if (!playing) return;
    this.timer = setTimeout(async () => {
      const moved = !byId("replay").hidden && this.game && (this.stepPlace < this.steps.length - 1 ? this.stepBy(1) : this.gameBy(1));
      await moved;
      this.setPlaying(this.playing && Boolean(moved));
    }, STEP_MILLISECONDS / Number(byId("speed").value));
  }
}
