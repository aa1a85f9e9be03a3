// The parts of converting values that are simplest in JavaScript. Scripts cannot reach them by name.
(native) => {
  const { parse, stringify, rawJSON } = JSON;
  const { getPrototypeOf, is, keys } = Object;

  /** A number with more digits than a Number holds. It counts as a Number, and prints as its digits. */
  class Decimal extends Number {
    #digits;
    constructor(digits) {
      super(digits);
      this.#digits = digits;
    }
    valueOf() {
      native.countRounding();
      return super.valueOf();
    }
    toString() {
      return this.#digits;
    }
    toJSON() {
      return rawJSON(this.#digits);
    }
  }

  BigInt.prototype.toJSON = function () {
    return rawJSON(String(this));
  };

  const significant = (number) => number.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");

  const keepDigits = (_, value, { source }) => {
    if (typeof value !== "number") return value;
    if (/^-?\d+$/.test(source)) return Number.isSafeInteger(value) ? value : BigInt(source);
    return significant(source) === significant(String(value)) ? value : new Decimal(source);
  };

  const kindOf = (value) => {
    if (typeof value !== "object" || value === null) return typeof value === "string" ? "a string" : String(value);
    const name = value.constructor?.name ?? "Object";
    return name === "Object" ? "an object" : `${/^[AEIO]/.test(name) ? "an" : "a"} ${name}`;
  };

  /** `JSON.stringify` would turn these into `null` or `{}`, or leave them out. */
  function refuseLoss(key, value) {
    const type = typeof value;
    const isLost =
      type === "object"
        ? value === null
          ? this[key] instanceof Date
          : Symbol.toStringTag in value || value instanceof RegExp || value instanceof Error
        : type === "number"
          ? !Number.isFinite(value)
          : type === "function" || type === "symbol";
    if (isLost) throw `${kindOf(this[key])} does not fit json`;
    return value;
  }

  const same = (a, b) => {
    if (is(a, b)) return true;
    if (typeof a !== "object" || typeof b !== "object" || !a || !b) return false;
    if (getPrototypeOf(a) !== getPrototypeOf(b)) return false;
    if (a instanceof Decimal) return String(a) === String(b);
    if (Array.isArray(a) || ArrayBuffer.isView(a)) {
      for (let at = 0; at < a.length; at++) if (!same(a[at], b[at])) return false;
      return a.length === b.length;
    }
    const [names, others] = [keys(a), keys(b)];
    return names.length === others.length && names.every((name, at) => name === others[at] && same(a[name], b[name]));
  };

  const typeFor = (value) => {
    if (typeof value === "boolean") return "bool";
    if (typeof value === "bigint" || Number.isSafeInteger(value)) return "int64";
    if (typeof value === "number") return "float64";
    if (typeof value !== "object" || value === null) return "string";
    if (value instanceof Decimal) return `"decimal(76,${String(value).split(".")[1]?.length ?? 0})"`;
    if (value instanceof Date) return "timestamptz";
    if (value instanceof Uint8Array) return "binary";
    if (value instanceof Float32Array) return `vector(${value.length})`;
    const items = Array.isArray(value) ? [...new Set(value.map(typeFor))] : [];
    return items.length === 1 && /^[\w<>]+$/.test(items[0]) ? `list<${items[0]}>` : "json";
  };

  return {
    same,
    kindOf,
    typeFor,
    decimal: (digits) => new Decimal(digits),
    digitsOf: (value) => (value instanceof Decimal ? String(value) : undefined),
    timeOf: (value) => (value instanceof Date ? value.getTime() : undefined),
    itemsOf: (value) => (value instanceof Set || (ArrayBuffer.isView(value) && "length" in value) ? [...value] : undefined),
    parseLong: (text) => parse(text, keepDigits),
    stringify: (value) => stringify(value, refuseLoss),
    sourceOf: Function.prototype.call.bind(Function.prototype.toString),
    describe(error, name) {
      if (!(error instanceof Error)) return (typeof error === "object" ? stringify(error) : String(error)).toWellFormed();
      const line = /[ (]script:(\d+)/.exec(error.stack)?.[1];
      return (line ? `line ${line} of ${name}: ${error}` : String(error)).toWellFormed();
    },
  };
};
