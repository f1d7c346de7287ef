// Replaces the ways in which one frame can reach a backend. Stubs and calls belong to `test()`,
// so that a frame can outlast a test. What the frame is handed is made of the frame's own classes.
(win, settings, test, changed) => {
  const HOT_RELOAD = /^(vite-(hmr|ping)|esm-hmr)$/;
  const channels = new Set();
  let nextId = 0;

  const own = (value) => (value === undefined ? value : win.JSON.parse(JSON.stringify(value)));
  const resolved = (url) => new URL(url, win.document.baseURI);
  const place = (url) => (url.host === location.host ? "" : url.origin) + url.pathname;
  const parsed = (text) => {
    try {
      return JSON.parse(text);
    } catch {
      return text;
    }
  };
  // As it is now: the caller may change it later.
  const copied = (value) => {
    try {
      return JSON.parse(JSON.stringify(value) ?? "null");
    } catch {
      return String(value);
    }
  };

  function record(name, { url, ...details }) {
    const call = { name, query: url?.search.slice(1) ?? "", ...details };
    test().calls.push(call);
    changed();
    return call;
  }

  function stubFor(call) {
    const stub = test().stubs.findLast((each) => each.times !== 0 && each.covers(call));
    if (stub?.times) stub.times--;
    return stub;
  }

  function required(call) {
    const stub = stubFor(call);
    if (stub) return stub;
    const problem = `${call.name}${call.query && "?"}${call.query} was called, and has no stub`;
    test().problems.push(problem);
    return { error: problem };
  }

  /** A held call waits for the next stub that covers it. */
  const released = (call, stub) =>
    stub.hold ? new Promise((answer) => test().held.add({ call, answer })) : stub;

  function open(kind, url, types, deliver, drop) {
    const channel = { id: nextId++, kind, url, types, deliver, drop };
    channels.add(channel);
    changed();
    return channel;
  }

  async function bodyOf(request) {
    if (!/form-(data|urlencoded)/.test(request.headers.get("Content-Type"))) {
      return parsed((await request.text()) || "null");
    }
    const fields = [...(await request.formData())];
    return Object.fromEntries(fields.map(([key, value]) => [key, value.name ?? value]));
  }

  function eventStream(url, signal) {
    let channel;
    const start = (output) => {
      const deliver = ({ type, data }) => {
        const lines = data.split(/\r\n|\r|\n/).map((line) => `data: ${line}\n`);
        const text = `${type === "message" ? "" : `event: ${type}\n`}${lines.join("")}\n`;
        output.enqueue(new win.TextEncoder().encode(text));
      };
      channel = open("sse", url, null, deliver, () => output.close());
      signal.onabort = () => channels.delete(channel) && output.error(signal.reason);
    };
    return new win.ReadableStream({ start, cancel: () => void channels.delete(channel) });
  }

  async function respond(request) {
    const { method, signal } = request;
    signal.throwIfAborted();
    const url = new URL(request.url);
    const headers = Object.fromEntries(request.headers);
    const body = ["GET", "HEAD"].includes(method) ? null : await bodyOf(request);
    const call = record(`${method} ${place(url)}`, { url, headers, body });
    const aborted = new Promise((_, reject) => (signal.onabort = () => reject(signal.reason)));
    const stub = await Promise.race([released(call, required(call)), aborted]);
    if ("error" in stub) throw new win.TypeError(stub.error);
    const bytes = stub.bytes && Uint8Array.from(atob(stub.bytes), (each) => each.charCodeAt(0));
    const content = stub.stream ? eventStream(url.href, signal) : (bytes ?? JSON.stringify(stub.result));
    const isEmpty = method === "HEAD" || [204, 205, 304].includes(stub.status);
    const response = new win.Response(isEmpty ? null : content, stub);
    return Object.defineProperty(response, "url", { value: url.href });
  }

  const fetch = win.fetch;
  win.fetch = (...args) =>
    new win.Promise((resolve) => {
      const request = new win.Request(...args);
      resolve(/^(data|blob):/.test(request.url) ? fetch(request) : respond(request));
    });

  for (const [name, owner, method] of [
    ["XMLHttpRequest", win.XMLHttpRequest.prototype, "open"],
    ["sendBeacon", win.navigator, "sendBeacon"],
  ]) {
    owner[method] = (...args) => {
      const problem = `${name} cannot be stubbed, and was used for ${args[+(method === "open")]}`;
      test().problems.push(problem);
      throw new win.Error(problem);
    };
  }

  /** Give a class its `on...` properties, and the constants of `readyState`. */
  function finish(Class, states, types) {
    for (const [value, state] of states.entries()) Class[state] = Class.prototype[state] = value;
    for (const type of types) {
      const handlers = new WeakMap();
      Object.defineProperty(Class.prototype, `on${type}`, {
        get() {
          return handlers.get(this) ?? null;
        },
        set(handler) {
          // Made by the frame, since an error is reported to the window that its listener is from.
          const relay = new win.Function("event", `this.on${type}?.(event)`);
          if (!handlers.has(this)) this.addEventListener(type, relay);
          handlers.set(this, handler);
        },
      });
    }
    win[Class.name] = Class;
  }

  /** A stream needs no stub to open, but one can hold it back or refuse it. */
  async function connect(stream, verb, url, accept, refuse) {
    const call = record(`${verb} ${place(url)}`, { url });
    const stub = await released(call, stubFor(call) ?? {});
    if (stream.readyState !== 0) return;
    if ("error" in stub || stub.status >= 300) return refuse();
    stream.readyState = 1;
    accept();
  }

  const fire = (target, type) => target.dispatchEvent(new win.Event(type));
  const say = (target, type, data) =>
    target.dispatchEvent(new win.MessageEvent(type, { data, origin: new URL(target.url).origin }));

  class EventSource extends win.EventTarget {
    readyState = 0;
    #types = ["message"];
    #channel;

    constructor(url, options) {
      super();
      this.url = resolved(url).href;
      this.withCredentials = !!options?.withCredentials;
      this.#connect();
    }

    #connect() {
      const drop = () => {
        this.readyState = 0;
        fire(this, "error");
        if (this.readyState === 0) this.#connect();
      };
      const accept = () => {
        const deliver = ({ type, data }) => say(this, type, data);
        this.#channel = open("sse", this.url, this.#types, deliver, drop);
        fire(this, "open");
      };
      connect(this, "SSE", new URL(this.url), accept, () => (this.close(), fire(this, "error")));
    }

    addEventListener(type, ...rest) {
      if (!this.#types.includes(type)) this.#types.push(type);
      super.addEventListener(type, ...rest);
    }

    close() {
      this.readyState = 2;
      channels.delete(this.#channel);
    }
  }
  finish(EventSource, ["CONNECTING", "OPEN", "CLOSED"], ["open", "message", "error"]);

  class WebSocket extends win.EventTarget {
    readyState = 0;
    binaryType = "blob";
    bufferedAmount = 0;
    extensions = "";
    #channel;
    #isSocketIo;

    constructor(address, protocols = []) {
      super();
      const url = new URL(resolved(address).href.replace(/^http/, "ws"));
      this.url = url.href;
      this.protocol = [protocols].flat()[0] ?? "";
      this.#isSocketIo = url.searchParams.has("EIO");
      // A dev server's own socket stays connecting, so that an edit cannot reload a test.
      if (HOT_RELOAD.test(this.protocol) || settings.ignore.some((part) => this.url.includes(part))) return;
      const accept = () => {
        if (!this.#isSocketIo) this.#listen("websocket");
        fire(this, "open");
        const greeting = { sid: "uiqa", upgrades: [], pingInterval: 1e9, pingTimeout: 1e9, maxPayload: 1e9 };
        if (this.#isSocketIo) say(this, "message", `0${JSON.stringify(greeting)}`);
      };
      connect(this, "WS", url, accept, () => (fire(this, "error"), this.#end(1006)));
    }

    #listen(kind) {
      channels.delete(this.#channel);
      this.#channel = open(kind, this.url, [], ({ data }) => say(this, "message", data), () => this.#end(1006));
    }

    #end(code, reason = "") {
      this.readyState = 3;
      channels.delete(this.#channel);
      this.dispatchEvent(new win.CloseEvent("close", { code, reason, wasClean: code !== 1006 }));
    }

    send(data) {
      if (this.readyState === 0) throw new win.DOMException("Still connecting", "InvalidStateError");
      if (this.readyState !== 1) return;
      let body = typeof data === "string" ? parsed(data) : { bytes: data.byteLength ?? data.size };
      if (this.#isSocketIo && typeof data === "string") {
        const [, type, namespace = "", rest] = /^(\d{0,2})(\/[^,]*,)?\d*([^]*)/.exec(data);
        if (type === "40") {
          queueMicrotask(() => {
            this.#listen("socket.io");
            this.#channel.last = { data: `40${namespace}{"sid":"uiqa"}` };
            say(this, "message", this.#channel.last.data);
          });
        }
        if (type !== "42") return;
        body = parsed(rest);
      }
      record(`SEND ${place(new URL(this.url))}`, { body });
    }

    close(code = 1005, reason = "") {
      if (this.readyState > 1) return;
      this.readyState = 2;
      channels.delete(this.#channel);
      queueMicrotask(() => this.#end(code, reason));
    }
  }
  finish(WebSocket, ["CONNECTING", "OPEN", "CLOSING", "CLOSED"], ["open", "message", "error", "close"]);

  function invoke(name, args) {
    const call = record(name, { args: args.map(copied) });
    const stub = required(call);
    const outcome = (answer) => {
      if ("error" in answer) throw new win.Error(answer.error);
      return own(answer.result);
    };
    return stub.sync ? outcome(stub) : win.Promise.resolve(released(call, stub)).then(outcome);
  }

  /** Every name below a bridge is a function. A stub wins over what all functions have. */
  function bridge(name) {
    const members = new Map();
    return new Proxy(() => {}, {
      apply: (_target, _self, args) => invoke(name, args),
      get(target, key) {
        if (typeof key === "symbol") return target[key];
        const member = `${name}.${key}`;
        const isSpecial = key in target || key === "then" || key === "toJSON";
        if (isSpecial && !test().stubs.some((stub) => stub.name === member)) return target[key];
        if (!members.has(key)) members.set(key, bridge(member));
        return members.get(key);
      },
    });
  }

  function subscriber(name) {
    const listeners = new Set();
    const deliver = ({ args: [type, ...payload] }) => {
      for (const each of [...listeners]) if (each.type === type) each.callback(...own(payload));
    };
    let channel;
    const update = () => {
      channels.delete(channel);
      if (listeners.size) channel = open("bridge", name, [...listeners].map(({ type }) => type), deliver);
    };
    return (type, callback) => {
      const listener = { type, callback };
      listeners.add(listener);
      update();
      return () => void (listeners.delete(listener), update());
    };
  }

  function define(name, value) {
    const keys = name.split(".");
    const last = keys.pop();
    keys.reduce((owner, key) => (owner[key] ??= new win.Object()), win)[last] = value;
  }
  for (const name of settings.bridges) define(name, bridge(name));
  for (const name of settings.subscribers) define(name, subscriber(name));

  /** The function of `events.bridge`, if the frontend has defined it. */
  function receiver() {
    const keys = settings.receiver?.split(".") ?? [];
    const last = keys.pop();
    const owner = keys.reduce((each, key) => each?.[key], win);
    if (!last || typeof owner?.[last] !== "function" || !(last in owner)) return [];
    const deliver = ({ args }) => owner[last](...own(args));
    return [{ id: -1, kind: "bridge", url: settings.receiver, types: [], arity: owner[last].length, deliver }];
  }

  return {
    own,
    channels: () => [...channels, ...receiver()],
    drop: (channel) => channels.delete(channel) && channel.drop(),
  };
}
