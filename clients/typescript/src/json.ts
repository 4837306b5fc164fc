/** JSON that keeps every number exact. */

import {
  compareNumber,
  isInteger,
  isLosslessNumber,
  isNumber,
  isSafeNumber,
  parse,
  splitNumber,
} from "lossless-json";
import { describe, SaysoError } from "./errors.js";

// The gate's limits. A report that passed one would be refused.
const MAX_DEPTH = 64;
const MAX_DIGITS = 100;
const MAX_EXPONENT = 308;

/** An exact number, kept as its digits. Unlike a `LosslessNumber`, it refuses to be rounded. */
export class Decimal {
  readonly digits: string;

  constructor(digits: string) {
    if (typeof digits !== "string" || !isNumber(digits)) {
      throw new TypeError('A Decimal takes a JSON number as text, as in new Decimal("19.99").');
    }
    this.digits = digits;
  }

  toString(): string {
    return this.digits;
  }

  /** For `JSON.stringify`, which can only keep it exact as a string. */
  toJSON(): string {
    return this.digits;
  }

  valueOf(): never {
    throw new TypeError(
      "Arithmetic would round this Decimal. Give String(it) to a decimal library.",
    );
  }
}

/** Whatever a JSON number can arrive as. */
export type Numeric = number | bigint | Decimal;
export type Json = null | boolean | string | Numeric | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

/** The type of a value after a trip through JSON. */
export type Revived<T> = Json extends T
  ? T
  : T extends bigint | Decimal
    ? Numeric
    : T extends { toJSON(): infer Form }
      ? Form
      : T extends object
        ? { [Key in keyof T]: Revived<T[Key]> }
        : T;

/** Reads a number as a `number` if that keeps its value, else as a `bigint` or a `Decimal`. */
export function decode(text: string): Json {
  return parse(text, null, (digits) => {
    if (isSafeNumber(digits)) return Number(digits);
    return isInteger(digits) ? BigInt(digits) : new Decimal(digits);
  }) as Json;
}

export function decodeObject(text: string): JsonObject {
  return decode(text || "{}") as JsonObject;
}

export function decodeOptional(text: string): Json | undefined {
  return text ? decode(text) : undefined;
}

/** Throws where `JSON.stringify` would drop or change a value. */
export function encode(what: string, value: unknown): string {
  try {
    return write(value, 0);
  } catch (cause) {
    const why = cause instanceof Error ? cause.message : describe(cause);
    throw new SaysoError(`The ${what} cannot be sent: ${why}.`, "INVALID_JSON", { cause });
  }
}

/** Whether two texts hold the same value, whatever their key order and ways to write a number. */
export function same(left: string, right: string): boolean {
  return equal(parse(left), parse(right));
}

function equal(left: unknown, right: unknown): boolean {
  if (isLosslessNumber(left) || isLosslessNumber(right)) {
    return (
      isLosslessNumber(left) && isLosslessNumber(right) && !compareNumber(left.value, right.value)
    );
  }
  if (!(left instanceof Object && right instanceof Object)) return left === right;
  const others = new Map(Object.entries(right));
  return (
    Array.isArray(left) === Array.isArray(right) &&
    Object.keys(left).length === others.size &&
    Object.entries(left).every(([key, item]) => equal(item, others.get(key)))
  );
}

function write(value: unknown, depth: number): string {
  if (value === undefined || value === null) return "null";
  if (typeof value === "string" || typeof value === "boolean") return JSON.stringify(value);
  if (typeof value === "number") {
    if (!Number.isFinite(value)) throw new Error(`${value} is not a JSON number`);
    if (Math.abs(value) > Number.MAX_SAFE_INTEGER) {
      throw new Error("a number past 2^53 may have been rounded. Use a bigint or a Decimal");
    }
    return withinLimits(String(value));
  }
  if (typeof value === "bigint" || value instanceof Decimal || isLosslessNumber(value)) {
    return withinLimits(String(value));
  }
  if (typeof value !== "object") throw new Error(`a ${typeof value} has no JSON form`);
  if ("toJSON" in value && typeof value.toJSON === "function") {
    const form: unknown = value.toJSON();
    if (form === null || form === undefined) throw new Error("a date or other value is invalid");
    if (form !== value) return write(form, depth);
  }
  if (depth >= MAX_DEPTH) throw new Error(`it nests more than ${MAX_DEPTH} deep`);
  if (Array.isArray(value)) return `[${Array.from(value, (item) => write(item, depth + 1))}]`;
  const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (kind !== "Object") throw new Error(`a value of type ${kind} has no JSON form`);
  const members = Object.entries(value).filter(([, item]) => item !== undefined);
  return `{${members.map(([key, item]) => `${JSON.stringify(key)}:${write(item, depth + 1)}`)}}`;
}

function withinLimits(text: string): string {
  const digits = text.replace(/e.*|[-.]/gi, "").length;
  if (digits > MAX_DIGITS || Math.abs(splitNumber(text).exponent) > MAX_EXPONENT) {
    throw new Error(`a number is past ${MAX_DIGITS} digits or an exponent of ${MAX_EXPONENT}`);
  }
  return text;
}
