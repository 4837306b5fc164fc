import type { Answer } from "./answer.js";

/** A call that did not go through. */
export class SaysoError extends Error {
  override readonly name: string = "SaysoError";
  /** A stable name, such as "BAD_TOKEN". */
  readonly reason: string;
  /** Set if the tool ran and only the review of its result could not be asked for. */
  declare readonly unreviewedResult?: unknown;

  constructor(message: string, reason: string, options?: ErrorOptions) {
    super(message, options);
    this.reason = reason;
  }
}

/** The gate did not answer in time. */
export class Unavailable extends SaysoError {
  override readonly name = "Unavailable";
}

/** The gate answered, and not with a grant. The message is a sentence for the model. */
class NoGrant extends SaysoError {
  readonly answer: Answer;
  readonly actionId: string;

  constructor(answer: Answer) {
    super(
      answer.message || answer.reason || `The gate answered: ${answer.verdict}.`,
      (answer.state || answer.verdict).toUpperCase(),
    );
    this.answer = answer;
    this.actionId = answer.actionId;
  }
}

/** A person must decide first. Keep `actionId` to resume the call. */
export class Held extends NoGrant {
  override readonly name = "Held";
}

/** The call was denied, rejected or cancelled, or its review expired. */
export class Denied extends NoGrant {
  override readonly name = "Denied";
}

/** The call was handed out before: it is running, failed, is in doubt or left no result. */
export class Duplicate extends NoGrant {
  override readonly name = "Duplicate";
}

/** The error for an answer that is no grant. */
export function refusal(answer: Answer): SaysoError {
  switch (answer.verdict) {
    case "hold":
      return new Held(answer);
    case "deny":
      return new Denied(answer);
    case "duplicate":
      return new Duplicate(answer);
    default:
      return new SaysoError("This answer is no grant, so nothing may run on it.", "NO_GRANT");
  }
}

/** Anything thrown, as text that the gate will accept. */
export function describe(error: unknown, maxBytes = 60_000): string {
  let text: string;
  try {
    text = String(error);
  } catch {
    text = "An error with no text.";
  }
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(maxBytes)).read);
}

/** For what is left of an options object, since a misspelt option could skip a review. */
export function refuseUnknown(options: object): void {
  const [name] = Object.keys(options);
  if (name !== undefined) throw new TypeError(`There is no option "${name}". Check its spelling.`);
}
