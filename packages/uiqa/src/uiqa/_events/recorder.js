// Runs before the app's own scripts, in every frame, and passes what the backend pushes to Python.
//
// Each way in is a channel: a socket, a stream or the bridge function. Messages are passed on raw,
// and messages.py names them. The app must not be able to tell: its objects stay native, it gets
// every message as before, and whatever goes wrong in here is swallowed by `safely`.
(settings) => {
  if (globalThis.__uiqa) return;

  const LONGEST = 1 << 20;
  const MOST_IN_FLIGHT = 32;
  const HOT_RELOAD_URL =
    /webpack[-_]hmr|\/_(next|bun)\/hmr|turbopack-hmr|sockjs-node|ng-cli-ws|live_?reload|browser-sync|\/__reload__\/|\/esbuild$/;
  const HOT_RELOAD_PROTOCOL = /^(vite-(hmr|ping)|esm-hmr)$/;
  // webpack-dev-server's socket is a plain /ws, and is known only by its greeting.
  const HOT_RELOAD_GREETING = /^\{"type":"(hot|liveReload)"\}$/;

  // An app or a test may replace these later, with fake timers for one.
  const { now } = Date;
  const { parse, stringify } = JSON;
  const later = setTimeout.bind(globalThis);
  const listen = Function.call.bind(EventTarget.prototype.addEventListener);

  const channels = [];
  let queue = [];
  let inFlight = 0;
  let injecting = false;
  let sent = 0;

  const safely = (work) =>
    function (...args) {
      try {
        return work.apply(this, args);
      } catch {}
    };

  const flush = safely(() => {
    if (queue.length === 0) return;
    const batch = `[${queue.join(",")}]`;
    queue = [];
    const done = () => {
      inFlight--;
      flush();
    };
    globalThis.__uiqaRecord(batch).then(done, done);
    inFlight++;
  });
  listen(globalThis, "pagehide", flush);

  // `emit` imitates a channel's last message. For Socket.IO that is its last packet, which has the
  // namespace: never a ping, and maybe one that came by polling before the socket was there.
  const lastPackets = new Map();
  const serverOf = ({ url }) => url.replace(/^\w+:|\?.*/g, "");
  const lastOf = (channel) => (channel.kind === "socket.io" ? lastPackets.get(serverOf(channel)) : channel.last);
  function remember(channel, message) {
    channel.last = message;
    if (channel.kind === "socket.io" && message.data?.[0] === "4") lastPackets.set(serverOf(channel), message);
  }

  function record(channel, message) {
    if (channel.ignored) return;
    const entry = { kind: channel.kind, url: channel.url, time: now(), injected: injecting };
    let line = stringify({ ...entry, ...message });
    if (line.length > LONGEST) line = stringify({ ...entry, type: message.type, size: line.length });
    else if (!injecting) remember(channel, message);
    // Under a flood, messages wait here and travel together. The oldest go, as they do in the log.
    if (queue.push(line) > 2 * settings.limit) queue = queue.slice(-settings.limit);
    if (inFlight < MOST_IN_FLIGHT) flush();
  }

  // A browser that is told to be offline leaves open connections as they are. So what passes over
  // those waits here, as it would on a broken line, until `hold(false)`.
  let held = null;
  function hold(isOn) {
    const waiting = isOn ? [] : held ?? [];
    held = isOn ? held ?? [] : null;
    for (const work of waiting) safely(work)();
  }
  function isHeld(event) {
    if (!held || !event.isTrusted) return false;
    const { target, type, data, origin, lastEventId } = event;
    event.stopImmediatePropagation();
    held.push(() => target.readyState === 1 && target.dispatchEvent(new MessageEvent(type, { data, origin, lastEventId })));
    return true;
  }

  let nextId = 0;
  function open(kind, url, state, deliver) {
    const ignored = HOT_RELOAD_URL.test(url) || settings.ignore.some((part) => url.includes(part));
    const channel = { id: nextId++, kind, url, ignored, state, deliver, types: [], last: null };
    const live = channels.filter((each) => each.state() !== "closed");
    channels.splice(0, Infinity, ...live, channel);
    return channel;
  }

  const stateOf = (source) => () => ["connecting", "open"][source.readyState] ?? "closed";

  function watchInstances(name, watch) {
    const Native = globalThis[name];
    const construct = (target, args, newTarget) => {
      const instance = Reflect.construct(target, args, newTarget);
      safely(watch)(instance, ...args);
      return instance;
    };
    globalThis[name] = Native.prototype.constructor = new Proxy(Native, { construct });
  }

  // A proxy keeps a function's name, length and properties.
  const before = (original, watch) =>
    new Proxy(original, {
      apply(target, self, args) {
        safely(watch).apply(self, args);
        return Reflect.apply(target, self, args);
      },
    });

  function watchWebSockets() {
    // Socket.IO's client drops what comes before its handshake ends. A socket that takes over from
    // polling ends that by sending "5"; any other by the answers to its opening and to "40".
    const greeting = new WeakSet();
    const takesOver = (socket) => /[?&]sid=/.test(socket.url);
    const isSocketIo = (socket) => /[?&]EIO=/.test(socket.url);
    watchInstances("WebSocket", (socket, _url, protocols) => {
      const kind = isSocketIo(socket) ? "socket.io" : "websocket";
      if (isSocketIo(socket)) greeting.add(socket);
      const state = () => (socket.readyState === 1 && greeting.has(socket) ? "connecting" : stateOf(socket)());
      const channel = open(kind, socket.url, state, ({ data }) =>
        socket.dispatchEvent(new MessageEvent("message", { data, origin: new URL(socket.url).origin })),
      );
      channel.ignored ||= [protocols].flat().some((each) => HOT_RELOAD_PROTOCOL.test(each));
      const onMessage = (event) => {
        if (isHeld(event)) return;
        const { data } = event;
        if (!takesOver(socket)) greeting.delete(socket);
        if (typeof data !== "string") return record(channel, { size: data.byteLength ?? data.size });
        channel.ignored ||= !channel.last && HOT_RELOAD_GREETING.test(data);
        record(channel, { data });
      };
      listen(socket, "message", safely(onMessage));
    });
    const apply = (send, socket, args) =>
      held && socket.readyState === 1 ? void held.push(() => send.apply(socket, args)) : Reflect.apply(send, socket, args);
    WebSocket.prototype.send = before(new Proxy(WebSocket.prototype.send, { apply }), function (data) {
      sent++;
      if (!isSocketIo(this)) return;
      if (data === "5") greeting.delete(this);
      else if (/^40/.test(data) && !takesOver(this)) greeting.add(this);
    });
  }

  // A page is told only of the event types that it listens for, so we listen wherever it does.
  function watchEventSources() {
    const followers = new WeakMap();
    watchInstances("EventSource", (source) => {
      const channel = open("sse", source.url, stateOf(source), ({ type, data }) =>
        source.dispatchEvent(new MessageEvent(type, { data, origin: new URL(source.url).origin })),
      );
      const onEvent = safely((event) => {
        if (event instanceof MessageEvent && !isHeld(event)) record(channel, { type: event.type, data: event.data });
      });
      const follow = (type) => {
        if (channel.types.includes(type)) return;
        channel.types.push(type);
        listen(source, type, onEvent, true);
      };
      follow("message");
      followers.set(source, follow);
    });
    const value = before(EventTarget.prototype.addEventListener, function (type) {
      followers.get(this)?.(String(type));
    });
    const property = { value, configurable: true, writable: true };
    Object.defineProperty(EventSource.prototype, "addEventListener", property);
  }

  /** The event-stream format of the HTML standard. `feed` says whether it stands between events. */
  function streamParser(onEvent) {
    const decoder = new TextDecoder();
    let [rest, type, data, afterReturn] = ["", "", [], false];
    return (bytes) => {
      let text = decoder.decode(bytes, { stream: true });
      if (text) [text, afterReturn] = [afterReturn ? text.replace(/^\n/, "") : text, text.endsWith("\r")];
      const lines = text.split(/\r\n|\r|\n/);
      lines[0] = rest + lines[0];
      rest = lines.pop();
      for (const line of lines) {
        const [, field, value = ""] = /^([^:]*)(?:: ?([^]*))?$/.exec(line);
        if (field === "event") type = value;
        else if (field === "data") data.push(value);
        else if (line === "") {
          if (data.length) onEvent({ type: type || "message", data: data.join("\n") });
          [type, data] = ["", []];
        }
      }
      return !rest && !type && data.length === 0;
    };
  }

  // `clone()` would be simpler, but the connection would then outlive the app's `cancel()`.
  function tapped(response) {
    const reader = response.body.getReader();
    let [state, between, output] = ["open", true, null];
    const channel = open("sse", response.url, () => state, ({ type, data }) => {
      if (!between) throw new Error("the server is in the middle of an event on that stream");
      const lines = data.split(/\r\n|\r|\n/).map((line) => `data: ${line}\n`);
      pass(new TextEncoder().encode(`${type === "message" ? "" : `event: ${type}\n`}${lines.join("")}\n`));
    });
    channel.types = null;
    const feed = safely(streamParser((message) => record(channel, message)));
    const pass = (bytes) => {
      between = feed(bytes);
      output.enqueue(bytes);
    };
    const source = {
      type: globalThis.ReadableByteStreamController && "bytes",
      start: (controller) => (output = controller),
      async pull() {
        const { done, value } = await reader.read().catch((error) => {
          state = "closed";
          throw error;
        });
        if (held) await new Promise((resolve) => held.push(resolve));
        // A pull that passes nothing on would never be followed by another.
        if (!done) return value.byteLength ? pass(value) : this.pull();
        if (state === "closed") return;
        state = "closed";
        output.close();
        output.byobRequest?.respond(0);
      },
      cancel(reason) {
        state = "closed";
        return reader.cancel(reason);
      },
    };
    const disguised = (copy) => {
      const clone = () => disguised(Response.prototype.clone.call(copy));
      const { url, redirected, type, headers } = response;
      for (const [name, value] of Object.entries({ url, redirected, type, headers, clone })) {
        Object.defineProperty(copy, name, { value, configurable: true });
      }
      return copy;
    };
    return disguised(new Response(new ReadableStream(source, { highWaterMark: LONGEST }), response));
  }

  // Socket.IO begins with long polling, and some events come before it has moved to a WebSocket.
  const isPoll = (url) => /[?&]EIO=/.test(url) && url.includes("transport=polling");
  function recordPoll(url, text) {
    const channel = open("socket.io", url, () => "closed");
    for (const data of text.split("\x1e")) record(channel, { data });
  }

  function watchRequests() {
    const inspect = safely((response) => {
      const type = response.headers.get("Content-Type") ?? "";
      if (/^text\/event-stream/i.test(type) && response.body) return tapped(response);
      if (isPoll(response.url)) {
        response.clone().text().then((text) => recordPoll(response.url, text)).catch(() => {});
      }
    });
    globalThis.fetch = new Proxy(fetch, {
      apply: (...call) => Reflect.apply(...call).then((response) => inspect(response) ?? response),
    });
    const onProgress = safely(function () {
      if (this.readyState === 4 && this.status === 200) recordPoll(this.responseURL, this.responseText);
    });
    const { prototype } = XMLHttpRequest;
    prototype.open = before(prototype.open, function (_method, url) {
      if (isPoll(String(url))) listen(this, "readystatechange", onProgress);
    });
  }

  /** A copy that JSON can hold, which the app's handlers cannot change afterwards. */
  function plain(argument) {
    const ancestors = [];
    function replacer(_key, value) {
      if (typeof value === "bigint") return String(value);
      if (Object(value) !== value) return value;
      ancestors.length = ancestors.indexOf(this) + 1;
      if (ancestors.includes(value)) return "[circular]";
      ancestors.push(value);
      return value;
    }
    return parse(stringify(argument, replacer) ?? "null");
  }

  // The function may not exist yet, nor the objects on its path. A setter on each step catches an
  // assignment. A declaration replaces the setter unseen, so the path is also looked at regularly.
  function watchBridge(path) {
    const names = path.replace(/^(window|globalThis)\./, "").split(".");
    const ours = new WeakSet();
    const holder = () => names.slice(0, -1).reduce((object, name) => object?.[name], globalThis);
    const target = () => holder()?.[names.at(-1)];
    const state = () => (ours.has(target()) ? "open" : "absent");
    const channel = open("bridge", path, state, ({ args }) => target().apply(holder(), args));
    Object.defineProperty(channel, "arity", { get: () => target().length });

    const adopt = (value, step) => {
      if (step < names.length - 1) {
        if (Object(value) === value) trap(value, step + 1);
        return value;
      }
      if (typeof value !== "function" || ours.has(value)) return value;
      const apply = (original, self, args) => {
        safely(note)(args);
        return Reflect.apply(original, self, args);
      };
      // If the app has wrapped this wrapper, a newer one stands at the path and has seen the call.
      const note = (args) => {
        if (target() === wrapper || state() !== "open") record(channel, { args: args.map(plain) });
      };
      const wrapper = new Proxy(value, { apply });
      ours.add(wrapper);
      return wrapper;
    };

    const trap = safely((object, step) => {
      const name = names[step];
      const own = Object.getOwnPropertyDescriptor(object, name);
      const value = adopt(object[name], step);
      if (own && (own.get || !own.configurable)) {
        if (value !== object[name]) object[name] = value;
        return;
      }
      const hold = (held, enumerable) => {
        const set = (next) => hold(adopt(next, step), true);
        Object.defineProperty(object, name, { get: () => held, set, enumerable, configurable: true });
      };
      hold(value, Boolean(own?.enumerable));
    });

    const look = () => state() === "open" || trap(globalThis, 0);
    const keepLooking = () => {
      look();
      later(keepLooking, 20);
    };
    keepLooking();
    new MutationObserver(look).observe(document, { childList: true, subtree: true });
    listen(globalThis, "DOMContentLoaded", look, true);
  }

  const inState = (state) => channels.filter((each) => !each.ignored && each.state() === state);
  const api = {
    flush,
    hold,
    pulse() {
      flush();
      return { connecting: inState("connecting").length, sent };
    },
    channels: () =>
      inState("open").map((channel) => {
        const { id, kind, url, types, arity } = channel;
        return stringify({ id, kind, url, types, last: lastOf(channel), arity });
      }),
    deliver(id, message) {
      injecting = true;
      try {
        inState("open").find((each) => each.id === id).deliver(message);
      } finally {
        injecting = false;
      }
    },
  };
  Object.defineProperty(globalThis, "__uiqa", { value: api });

  for (const watch of [watchWebSockets, watchEventSources, watchRequests]) safely(watch)();
  if (settings.bridge) safely(watchBridge)(settings.bridge);
}
