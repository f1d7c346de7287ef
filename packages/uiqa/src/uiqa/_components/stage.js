// Lives in the reused page, and runs the steps that stage.py sends. Each test has a frame.
//
// The frame is written with `document.open`, which needs no request, gives it this page's address,
// and lets the transport be faked before anything in it runs.
(settings, fakeTransport) => {
  let frame, test;
  let isSpoiled = false;
  let wasPointedAt = false;
  const waiters = new Set();

  const changed = () => queueMicrotask(() => waiters.forEach((look) => look()));
  const described = (error) => (error?.stack?.includes(error.message) ? error.stack : String(error));

  /** Give the condition's value once it is true, or at the timeout. */
  const until = (condition, seconds) =>
    new Promise((resolve) => {
      const deadline = performance.now() + seconds * 1000;
      const timer = setInterval(() => look(), 20);
      const look = () => {
        const value = condition();
        if (!value && performance.now() < deadline) return;
        clearInterval(timer);
        waiters.delete(look);
        resolve(value);
      };
      waiters.add(look);
      look();
    });

  const bounded = (work, what) =>
    new Promise((resolve, reject) => {
      const timer = setTimeout(reject, settings.patience * 1000, `${what} took over ${settings.patience} s`);
      Promise.resolve(work).then(resolve, reject).finally(() => clearTimeout(timer));
    });

  const nextTask = () =>
    new Promise((resolve) => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => resolve(port1.close());
      port2.postMessage(null);
    });

  function covering(pattern) {
    const [name, query] = pattern.split(/\?(.*)/s);
    const literal = (text) => text.replace(/[^\w\s]/g, "\\$&");
    const names = new RegExp(`^${name.split("*").map(literal).join(".*")}$`);
    const wanted = [...new URLSearchParams(query)];
    return (call) =>
      [call.name, readable(call.name)].some((each) => names.test(each)) &&
      wanted.every(([key, value]) => new URLSearchParams(call.query).getAll(key).includes(value));
  }

  function readable(name) {
    try {
      return decodeURI(name);
    } catch {
      return name;
    }
  }

  /** What these hold cannot be cleared from in here for certain, so their use costs a new page. */
  function watchLastingState(win) {
    const watch = (owner, name, part) => {
      const property = Object.getOwnPropertyDescriptor(owner, name);
      if (!property) return;
      const apply = (...call) => ((isSpoiled = true), Reflect.apply(...call));
      Object.defineProperty(owner, name, { ...property, [part]: new Proxy(property[part], { apply }) });
    };
    watch(win.Document.prototype, "cookie", "set");
    watch(win.IDBFactory.prototype, "open", "value");
    for (const name of ["caches", "cookieStore"]) watch(win, name, "get");
    for (const name of ["storage", "serviceWorker"]) watch(win.Navigator.prototype, name, "get");
    for (const name of ["open", "Worker", "SharedWorker"]) watch(win, name, "value");
  }

  async function newFrame() {
    const element = document.body.appendChild(document.createElement("iframe"));
    const win = element.contentWindow;
    const doc = win.document.open();
    // A removed frame may have a last word, which is not the next test's.
    const current = () => (frame?.win === win ? test : newTest());
    frame = { element, win, doc, Promise: win.Promise, mounted: [] };
    frame.transport = fakeTransport(win, settings, current, changed);
    watchLastingState(win);
    const uncaught = (error) => current().problems.push(`uncaught ${described(error)}`);
    win.addEventListener("error", (event) => uncaught(event.error ?? event.message));
    win.addEventListener("unhandledrejection", (event) => uncaught(event.reason));
    win.addEventListener("pointermove", () => (wasPointedAt = true), true);
    // Such a document says that it is complete before its module scripts have run. They run in order.
    const last = settings.head && `<script type="module">dispatchEvent(new Event("uiqa-head"))</script>`;
    const ready = new Promise((resolve) => win.addEventListener("uiqa-head", resolve));
    doc.write(`<!doctype html><html><head>${settings.head}${last}</head><body></body></html>`);
    doc.close();
    frame.load = new win.Function("url", "return import(url)");
    if (last) await bounded(ready, "loading components.head");
  }

  /** The browser blames the module that was asked for, even if the fault is in what that imports. */
  async function load(module) {
    const { performance } = frame.win;
    const began = performance.now();
    try {
      return await bounded(frame.load(new URL(module, settings.modules).href), `loading ${module}`);
    } catch (error) {
      if (!/dynamically imported/.test(error?.message)) throw error;
      const isFailure = ({ initiatorType, responseStatus, responseEnd }) =>
        initiatorType === "script" && responseStatus >= 400 && responseEnd >= began;
      await until(() => performance.getEntriesByType("resource").some(isFailure), 0.2);
      const failed = performance.getEntriesByType("resource").filter(isFailure);
      throw failed.map((each) => `GET ${new URL(each.name).pathname} -> ${each.responseStatus}`).join(", ") || error;
    }
  }

  /** A mount function that awaits a held call could never end before the test has gone on. */
  async function untilEndedOrHeld(start, what) {
    const [current, heldBefore] = [test, test.held.size];
    let isLeft = false;
    const work = start().catch((error) => {
      if (!isLeft) throw error;
      current.problems.push(`uncaught ${described(error)}`);
    });
    const held = until(() => isLeft || current.held.size > heldBefore, Infinity).then(nextTask);
    try {
      await bounded(Promise.race([work, held]), what);
    } finally {
      isLeft = true;
      changed();
    }
  }

  const hasLeft = () => frame.element.contentDocument !== frame.doc;
  const newTest = () => ({ stubs: [], calls: [], problems: [], held: new Set() });
  const channels = () =>
    (frame?.transport.channels() ?? []).map(({ id, kind, url, types, arity, last }) => ({
      id, kind, url, types, arity: arity ?? 2, last: last ?? null,
    }));

  async function unmount() {
    for (const { node, undo } of frame.mounted.splice(0).reverse()) {
      if (typeof undo === "function") await bounded(undo(), "unmounting");
      node.remove();
    }
  }

  const steps = {
    /** End the last test, and say what only Playwright can put right before the next. */
    async clear(keep) {
      const old = frame;
      frame = undefined;
      if (old && keep && old.element.contentDocument === old.doc) {
        frame = old;
        try {
          await unmount();
          if (settings.reset) await bounded((await load(settings.reset)).reset(), "components.reset");
        } catch (error) {
          throw `cannot reset the kept frame: ${described(error)}`;
        }
        frame.doc.body.replaceChildren();
        if (frame.win.location.href !== location.href) frame.win.history.replaceState(null, "", location.href);
      } else {
        old?.element.remove();
      }
      localStorage.clear();
      sessionStorage.clear();
      test = newTest();
      if (isSpoiled) return { needs: "page" };
      if (wasPointedAt) return (wasPointedAt = false), { needs: "mouse" };
    },

    async open() {
      if (!frame) await newFrame();
      if (document.activeElement !== frame.element) frame.win.focus();
    },

    stub(stub) {
      stub.covers = covering(stub.name);
      test.stubs.push(stub);
      for (const held of stub.hold ? [] : test.held) {
        if (stub.times === 0 || !stub.covers(held.call)) continue;
        if (stub.times) stub.times--;
        test.held.delete(held);
        held.answer(stub);
      }
    },

    async mount(module, name, props, id) {
      const { win, doc, transport, mounted } = frame;
      const exports = await load(module);
      const isElement = name.includes("-");
      if (isElement && !win.customElements.get(name)) throw `${module} does not define <${name}>`;
      if (!isElement && typeof exports[name] !== "function") {
        throw `${module} exports no function ${name}. It has: ${Object.keys(exports).join(", ") || "nothing"}`;
      }
      const entry = { node: doc.createElement(isElement ? name : "div") };
      entry.node.dataset.uiqaMount = id;
      if (isElement) Object.assign(entry.node, transport.own(props));
      mounted.push(entry);
      doc.body.append(entry.node);
      if (isElement) return;
      await untilEndedOrHeld(async () => (entry.undo = await exports[name](entry.node, transport.own(props))), name);
    },

    unmount,

    /** The messages were made for the channels that Python knew. If they have changed, say no. */
    deliver(known, messages) {
      if (JSON.stringify(known) !== JSON.stringify(channels())) return false;
      try {
        for (const [id, message] of messages) {
          frame.transport.channels().find((each) => each.id === id)?.deliver(message);
        }
      } catch (error) {
        test.problems.push(`uncaught ${described(error)}`);
      }
      return true;
    },

    awaitOtherChannels: (known, seconds) =>
      until(() => JSON.stringify(known) !== JSON.stringify(channels()), seconds),

    disconnect(via) {
      const isMeant = ({ kind, url, drop }) => drop && (via === null || via === kind || url.includes(via));
      return frame.transport.channels().filter(isMeant).map(frame.transport.drop).length;
    },

    async calls(pattern, count, seconds) {
      const found = () => test.calls.filter(covering(pattern));
      await nextTask();
      await until(() => found().length >= count, seconds);
      return found();
    },

    async problems() {
      await nextTask(); // A rejection is reported as unhandled only in a task of its own.
      const problems = test.problems.splice(0);
      if (hasLeft()) problems.push("the frame has gone to another page, by a link, a form or a reload");
      return problems;
    },
  };

  // The fakes are this page's functions, so a promise of theirs that nothing awaits is reported here.
  addEventListener("unhandledrejection", ({ promise, reason }) => {
    const isOurs = frame && promise instanceof frame.Promise; // And not a removed frame's.
    if (isOurs) test.problems.push(`uncaught ${described(reason)}`);
  });

  globalThis.__uiqaStage = async (batch) => {
    let value;
    try {
      for (const [name, ...args] of JSON.parse(batch)) {
        value = await steps[name](...args);
        if (name === "clear" && value) return JSON.stringify(value);
      }
    } catch (error) {
      return JSON.stringify({ error: described(error) });
    }
    return JSON.stringify({ value, channels: channels() });
  };
}
