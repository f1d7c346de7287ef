// Lets uiqa wait until a page has done what an action set off in it: its short timers, its next
// frame and its queued tasks. An editor, for one, learns of a new selection only after these.
() => {
  if (globalThis.__uiqaIdle || matchMedia("(scripting: none)").matches) return; // No timer would run.

  // A test may replace these later, with a fake clock.
  const { now } = Date;
  const later = setTimeout.bind(globalThis);
  const cancel = clearTimeout.bind(globalThis);
  const nextFrame = requestAnimationFrame.bind(globalThis);
  const sleep = (milliseconds) => new Promise((resolve) => later(resolve, milliseconds));
  const countFrames = Object.getOwnPropertyDescriptor(globalThis, "length").get;
  const own = { timers: new Map(), periods: new Map(), framesAsked: 0, scrolled: 0 };

  // A proxy keeps a function's name, length and properties.
  function after(name, note) {
    const apply = (original, self, args) => {
      const result = Reflect.apply(original, self, args);
      note(result, ...args);
      return result;
    };
    globalThis[name] = new Proxy(globalThis[name], { apply });
  }
  after("setTimeout", (id, _work, asked) => {
    const [set, delay] = [now(), typeof asked === "number" && asked > 0 ? asked : 0];
    if (own.timers.size > 1000) own.timers.delete(own.timers.keys().next().value);
    own.timers.set(id, { set, delay, due: set + delay });
  });
  after("setInterval", (id, _work, period) => typeof period === "number" && own.periods.set(id, period));
  for (const name of ["clearTimeout", "clearInterval"]) after(name, (_, id) => own.timers.delete(id) || own.periods.delete(id));
  after("requestAnimationFrame", () => (own.framesAsked = now()));
  addEventListener("scroll", () => (own.scrolled = now()), true);

  /** This window's records, and those of the frames in it that have the same origin. */
  function records(view = globalThis) {
    const found = [];
    try {
      if (view.__uiqaIdle) found.push(view.__uiqaIdle.own);
    } catch {} // It has another origin.
    // A page's own global variable can hide `length`, but not from this getter.
    for (let index = 0; index < countFrames.call(view); index++) found.push(...records(view[index]));
    return found;
  }
  const timers = () => records().flatMap((record) => [...record.timers.values()]);

  const isEditing = ({ activeElement: focus }) =>
    focus?.isContentEditable || focus?.localName === "iframe" || Boolean(focus?.shadowRoot && isEditing(focus.shadowRoot));

  /** Waits out the timers of up to `horizon` ms, and those that they set within that time. */
  async function wait(horizon) {
    if (document.hidden) return; // Its timers are throttled, and it draws no frames.
    const began = now();
    let drawn = began - 50;
    for (let round = 0; ; round++) {
      const short = timers().filter(({ set, delay }) => delay <= horizon && set <= began + horizon);
      const draws = round < 3 && (records().some((each) => each.framesAsked >= drawn) || (!round && isEditing(document)));
      if (round && !short.length && !draws) return;
      if (draws) {
        drawn = now();
        await Promise.race([new Promise(nextFrame), sleep(250)]);
      }
      await runOut(short);
    }
  }

  /** Timers run in the order in which they are due, so these have all run once ours has. */
  async function runOut(awaited) {
    const start = now();
    await sleep(Math.max(0, ...awaited.map(({ due }) => due - start + 1)));
    for (const { timers } of records()) {
      for (const [id, timer] of timers) if (awaited.includes(timer) || timer.due < start) timers.delete(id);
    }
  }

  /** Follows timers of up to `horizon` ms from one to the next, as those of an autosave lead. */
  async function drain(horizon) {
    const turns = new Map(); // A delay that keeps coming back is that of a loop.
    let hasTicked = false;
    await runOut([]);
    for (let round = 0; round < 12 && !document.hidden; round++) {
      const short = timers().filter(({ delay }) => delay <= horizon && (turns.get(delay) ?? 0) < 2);
      for (const delay of new Set(short.map((timer) => timer.delay))) turns.set(delay, (turns.get(delay) ?? 0) + 1);
      if (short.length) await runOut(short);
      else if (hasTicked) return;
      else {
        // A page may look for changes at intervals, and only then set its timer.
        const periods = records().flatMap((record) => [...record.periods.values()]);
        await sleep(Math.max(0, ...periods.filter((period) => period <= horizon)) + 1);
        hasTicked = true;
      }
    }
  }

  /** The delay and the due time of each timer that was set since a time, and has yet to run. */
  const pending = (since) => timers().filter(({ set }) => set >= since).map(({ delay, due }) => [delay, due]);

  /** Whether no script of this window's is at work, or about to be, and nothing scrolls or loads. */
  const isStill = () =>
    !document.hidden &&
    now() - Math.max(own.framesAsked, own.scrolled) > 100 &&
    [...own.timers.values()].every(({ due }) => Math.abs(due - now()) > 50) &&
    [...own.periods.values()].every((period) => period > 100) &&
    [...document.images].every((image) => image.complete);

  Object.defineProperty(globalThis, "__uiqaIdle", { value: { own, wait, drain, pending, isStill, setTimeout: later, clearTimeout: cancel } });
}
