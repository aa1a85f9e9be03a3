// What scripts get beyond the language. It gives the function that sends the waiting requests.
(native, values) => {
  const show = (value) => {
    const isData = typeof value === "object" && !(value instanceof Error || value instanceof RegExp);
    if (!isData) return String(value);
    const plain = (_, part) => (part instanceof Map || part instanceof Set || ArrayBuffer.isView(part) ? [...part] : part);
    try {
      return JSON.stringify(value, plain);
    } catch {
      return values.kindOf(value);
    }
  };
  const log = (...parts) => native.log(parts.map(show).join(" ").toWellFormed());

  const bytesOf = (data) => {
    if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
    if (data instanceof ArrayBuffer) return new Uint8Array(data);
    throw new TypeError(`expected bytes, and found ${values.kindOf(data)}`);
  };

  class TextEncoder {
    encoding = "utf-8";
    encode(text = "") {
      return native.encode(String(text).toWellFormed());
    }
  }

  class TextDecoder {
    encoding = "utf-8";
    constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
      if (!/^utf-?8$/i.test(label)) throw new RangeError(`only UTF-8 can be decoded, not ${label}`);
      Object.assign(this, { fatal, ignoreBOM });
    }
    decode(data = new Uint8Array()) {
      const text = native.decode(bytesOf(data), Boolean(this.fatal));
      if (text === undefined) throw new TypeError("the bytes are not UTF-8");
      return text[0] === "\ufeff" && !this.ignoreBOM ? text.slice(1) : text;
    }
  }

  Math.random = native.random;
  const crypto = {
    getRandomValues(array) {
      const bytes = bytesOf(array);
      for (let at = 0; at < bytes.length; at++) bytes[at] = native.random() * 256;
      return array;
    },
    randomUUID() {
      const bytes = crypto.getRandomValues(new Uint8Array(16));
      bytes[6] = (bytes[6] & 0x0f) | 0x40;
      bytes[8] = (bytes[8] & 0x3f) | 0x80;
      return bytes.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
    },
  };

  class Headers extends Map {
    get(name) {
      return super.get(name.toLowerCase()) ?? null;
    }
    has(name) {
      return super.has(name.toLowerCase());
    }
  }

  class Response {
    #body;
    headers = new Headers();
    constructor({ status, headers, body }) {
      this.status = status;
      this.ok = status >= 200 && status < 300;
      for (const [name, value] of headers) {
        this.headers.set(name, this.headers.has(name) ? `${this.headers.get(name)}, ${value}` : value);
      }
      this.#body = body;
    }
    async bytes() {
      return this.#body;
    }
    async arrayBuffer() {
      return this.#body.buffer;
    }
    async text() {
      return new TextDecoder().decode(this.#body);
    }
    async json() {
      return values.parseLong(new TextDecoder().decode(this.#body));
    }
  }

  const waiting = [];
  async function fetch(url, { method = "GET", headers = {}, body, secret } = {}) {
    const text = (value) => String(value).toWellFormed();
    const request = {
      method: text(method),
      url: text(url),
      headers: (Symbol.iterator in headers ? [...headers] : Object.entries(headers)).map((pair) => pair.map(text)),
      body: body == null || typeof body === "string" ? native.encode(text(body ?? "")) : bytesOf(body).slice(),
      secret: secret == null ? undefined : text(secret),
    };
    // Made here, while the script's line is on the stack.
    const failure = new TypeError();
    const reply = await new Promise((resolve) => waiting.push({ request, resolve }));
    if (typeof reply === "string") throw Object.assign(failure, { message: reply });
    return new Response(reply);
  }

  const console = { log, info: log, warn: log, error: log, debug: log };
  Object.assign(globalThis, { console, crypto, fetch, TextEncoder, TextDecoder });

  return () => {
    const sent = waiting.splice(0);
    if (sent.length > 0) native.send(sent.map((it) => it.request)).forEach((reply, at) => sent[at].resolve(reply));
    return sent.length > 0;
  };
};
