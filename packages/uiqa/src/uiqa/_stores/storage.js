// Reads and writes all that one origin has stored. Both directions use JSON text, in which a
// value that JSON lacks is a list that begins with its kind: ["Date", 0].
async ([action, ignored, unlisted, text]) => {
  const BLOCKED_FOR = 45_000;  // Firefox lets an idle service worker run for 30 s.
  const AREAS = ["localStorage", "sessionStorage"];

  const done = (request) => new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error);
    request.onblocked = () => setTimeout(
      reject, BLOCKED_FOR, new Error("a page or a worker keeps a database of IndexedDB open"));
  });
  // An error page has no storage, and a web view may be made without some kinds.
  const optional = async (get) => {
    try { return await get(); } catch { return undefined; }
  };
  const databases = async () => {
    const listed = (await optional(() => indexedDB.databases()) ?? []).map(({name}) => name);
    return [...new Set([...listed, ...unlisted])].filter((name) => !ignored.includes(name));
  };
  const privateFiles = () => optional(() => navigator.storage.getDirectory());

  function toBase64(buffer) {
    const bytes = new Uint8Array(buffer);
    let binary = "";
    for (let at = 0; at < bytes.length; at += 8192) {
      binary += String.fromCharCode(...bytes.subarray(at, at + 8192));
    }
    return btoa(binary);
  }
  const fromBase64 = (base64) => Uint8Array.from(atob(base64), (c) => c.charCodeAt(0)).buffer;

  async function inTurn(items, convert) {
    const results = [];
    for (const item of items) results.push(await convert(item));
    return results;
  }

  // Objects are numbered as they are met, so that cycles and shared parts survive.
  async function encode(value, seen = new Map()) {
    if (value === undefined) return ["undefined"];
    if (typeof value === "bigint") return ["bigint", String(value)];
    if (Object.is(value, -0)) return ["number", "-0"];
    if (typeof value === "number" && !Number.isFinite(value)) return ["number", String(value)];
    if (value === null || typeof value !== "object") return value;
    if (seen.has(value)) return ["seen", seen.get(value)];
    seen.set(value, seen.size);
    const part = (each) => encode(each, seen);
    const pairs = (entries) => inTurn(entries, (pair) => inTurn(pair, part));
    const kind = Object.prototype.toString.call(value).slice(8, -1);
    if (ArrayBuffer.isView(value)) {
      const length = value.length ?? value.byteLength;
      return ["view", kind, await part(value.buffer), value.byteOffset, length];
    }
    switch (kind) {
      case "Object": return [kind, await pairs(Object.entries(value))];
      case "Array": return [kind, await pairs(Object.entries(value)), value.length];
      case "Map": return [kind, await pairs(value)];
      case "Set": return [kind, await inTurn(value, part)];
      case "Date": case "Number": case "String": case "Boolean": case "BigInt":
        return [kind === "Date" ? kind : "boxed", await part(value.valueOf())];
      case "RegExp": return [kind, value.source, value.flags];
      case "Error": case "DOMException": return [kind, value.name, value.message, value.stack];
      case "ArrayBuffer": return [kind, toBase64(value)];
      case "ImageData": return [kind, await part(value.data), value.width];
      case "Blob": case "File": {
        const options = {type: value.type, lastModified: value.lastModified};
        return [kind, toBase64(await value.arrayBuffer()), options, value.name];
      }
      case "CryptoKey":
        if (!value.extractable) throw new TypeError("a CryptoKey that is not extractable");
        return [kind, await crypto.subtle.exportKey("jwk", value), await part(value.algorithm),
          value.usages];
      default: throw new TypeError(`a ${kind}`);
    }
  }

  async function decode(code, seen = []) {
    if (!Array.isArray(code)) return code;
    const [kind, a, b, c, d] = code;
    switch (kind) {
      case "undefined": return undefined;
      case "bigint": return BigInt(a);
      case "number": return Number(a);
      case "seen": return seen[a];
    }
    const number = seen.push(null) - 1;
    const keep = (value) => (seen[number] = value);
    const part = (each) => decode(each, seen);
    const fill = async (target, add) => {
      keep(target);
      for (const pair of a) add(target, ...await inTurn(kind === "Set" ? [pair] : pair, part));
      return target;
    };
    // An assignment would lose the key "__proto__".
    const define = (target, key, value) => Object.defineProperty(
      target, key, {value, enumerable: true, writable: true, configurable: true});
    switch (kind) {
      case "Object": return fill({}, define);
      case "Array": return fill(new Array(b), define);
      case "Map": return fill(new Map(), (map, key, value) => map.set(key, value));
      case "Set": return fill(new Set(), (set, value) => set.add(value));
      case "Date": return keep(new Date(await part(a)));
      case "boxed": return keep(Object(await part(a)));
      case "RegExp": return keep(new RegExp(a, b));
      case "Error": return keep(Object.assign(new (globalThis[a] ?? Error)(b), {stack: c}));
      case "DOMException": return keep(new DOMException(b, a));
      case "ArrayBuffer": return keep(fromBase64(a));
      case "view": return keep(new globalThis[a](await part(b), c, d));
      case "ImageData": return keep(new ImageData(await part(a), b));
      case "Blob": return keep(new Blob([fromBase64(a)], b));
      case "File": return keep(new File([fromBase64(a)], c, b));
      case "CryptoKey": return keep(await crypto.subtle.importKey("jwk", a, await part(b), true, c));
      default: throw new TypeError(`a value of the unknown kind ${kind}`);
    }
  }

  async function readDatabase(name) {
    const opening = indexedDB.open(name);
    let isMissing = false;
    opening.onupgradeneeded = () => { isMissing = true; opening.transaction.abort(); };
    const database = await done(opening).catch((error) => { if (!isMissing) throw error; });
    if (isMissing) return null;
    try {
      const names = [...database.objectStoreNames];
      if (!names.length) return {name, version: database.version, stores: []};
      // A store tells its next key only by using it up, which the abort undoes.
      const transaction = database.transaction(names, "readwrite");
      const stores = await Promise.all(names.map(async (each) => {
        const store = transaction.objectStore(each);
        const {keyPath, autoIncrement} = store;
        const indexes = [...store.indexNames].map((index) => store.index(index)).map(
          ({name, keyPath, unique, multiEntry}) => ({name, keyPath, unique, multiEntry}));
        const [keys, values, next] = await Promise.all([
          done(store.getAllKeys()), done(store.getAll()), autoIncrement && done(store.add({}))]);
        return {name: each, keyPath, autoIncrement, indexes, next, keys, values};
      }));
      transaction.abort();
      for (const store of stores) {
        store.keys = await inTurn(store.keys, encode);
        store.values = await inTurn(store.values, encode);
      }
      return {name, version: database.version, stores};
    } catch (error) {
      if (!(error instanceof TypeError)) throw error;
      throw new Error(`IndexedDB's database ${JSON.stringify(name)} holds ${error.message}, which `
        + "cannot be copied. To leave that database out, name it in state.ignore_indexeddb");
    } finally {
      database.close();
    }
  }

  async function writeDatabase({name, version, stores}) {
    for (const store of stores) {
      store.keys = await inTurn(store.keys, decode);
      store.values = await inTurn(store.values, decode);
    }
    const opening = indexedDB.open(name, version);
    opening.onupgradeneeded = () => {
      for (const {name, keyPath, autoIncrement, indexes} of stores) {
        const store = opening.result.createObjectStore(name, {keyPath, autoIncrement});
        for (const index of indexes) store.createIndex(index.name, index.keyPath, index);
      }
    };
    const database = await done(opening);
    try {
      for (const {name, keyPath, next, keys, values} of stores) {
        const transaction = database.transaction(name, "readwrite");
        const store = transaction.objectStore(name);
        const put = (value, key) => (keyPath === null ? store.put(value, key) : store.put(value));
        if (next > 1) {  // The newest records may have been deleted, and their keys stay used.
          const path = keyPath?.split(".") ?? [];
          put(path.reduceRight((inner, key) => ({[key]: inner}), next - 1), next - 1);
          store.clear();
        }
        values.forEach((value, index) => put(value, keys[index]));
        await done(transaction);
      }
    } finally {
      database.close();
    }
  }

  async function readFolder(folder) {
    const entries = [];
    for await (const [name, handle] of folder ?? []) {
      entries.push([name, handle.kind === "directory"
        ? await readFolder(handle) : toBase64(await (await handle.getFile()).arrayBuffer())]);
    }
    return entries;
  }

  async function writeFolder(folder, entries) {
    for (const [name, content] of entries) {
      if (Array.isArray(content)) {
        await writeFolder(await folder.getDirectoryHandle(name, {create: true}), content);
      } else {
        const stream = await (await folder.getFileHandle(name, {create: true})).createWritable();
        await stream.write(fromBase64(content));
        await stream.close();
      }
    }
  }

  async function read() {
    if (globalThis.origin === "null" && location.protocol.startsWith("http")) return null;
    const stored = {};
    for (const name of AREAS) {
      const area = await optional(() => window[name]);
      // `key()` and `getItem()` also find keys such as "length", which properties would hide.
      const keys = Array.from({length: area?.length ?? 0}, (_, index) => area.key(index));
      stored[name] = keys.map((key) => [key, area.getItem(key)]);
    }
    stored.indexedDB = (await inTurn(await databases(), readDatabase)).filter(Boolean);
    stored.files = await readFolder(await privateFiles());
    return JSON.stringify(stored);
  }

  // A kind of storage that `stored` does not mention is left as it is.
  async function write(stored) {
    const workers = await optional(() => navigator.serviceWorker.getRegistrations()) ?? [];
    await Promise.all(workers.map((each) => each.unregister()));
    if (workers.length || await optional(() => navigator.serviceWorker.controller)) return false;
    const indexed = async () => {
      await inTurn(await databases(), (name) => done(indexedDB.deleteDatabase(name)));
      await inTurn(stored.indexedDB.filter(({name}) => !ignored.includes(name)), writeDatabase);
    };
    const files = async () => {
      const folder = await privateFiles();
      const names = [];
      for await (const name of folder?.keys() ?? []) names.push(name);
      await inTurn(names, (name) => folder.removeEntry(name, {recursive: true}));
      await writeFolder(folder, stored.files);
    };
    const cached = async () => inTurn(
      await optional(() => caches.keys()) ?? [], (name) => caches.delete(name));
    await Promise.all([stored.indexedDB && indexed(), stored.files && files(), cached()]);
    for (const name of AREAS) {
      const area = await optional(() => window[name]);
      area?.clear();
      for (const [key, value] of stored[name]) area?.setItem(key, value);
    }
    return true;
  }

  // Firefox would not say what was thrown.
  return (action === "read" ? read() : write(JSON.parse(text))).then(
    (value) => ({value}), (error) => ({error: error?.message ?? String(error)}));
}
