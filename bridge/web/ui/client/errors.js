// How a call can fail.

export class CallError extends Error {
  /** @param {string} reason @param {number | null} [code] */
  constructor(reason, code = null) {
    super(code ? `Closed ${code}: ${reason}` : reason);
    this.name = new.target.name;
    this.code = code;
    this.reason = reason;
  }
}

export class NotFoundError extends CallError {}
export class ConnectionError extends CallError {}
export class PolicyError extends CallError {}
export class ServerError extends CallError {}
export class MicrophoneError extends CallError {}

/** @type {Record<number, typeof CallError>} */
const ERRORS_BY_CODE = {
  1002: NotFoundError,
  1006: ConnectionError,
  1008: PolicyError,
  1009: PolicyError,
  1011: ServerError,
  1012: ServerError,
};

/** @param {number} code @param {string} reason */
export function closeError(code, reason) {
  const usual = code === 1006 ? "The server cannot be reached." : "No reason was given.";
  return new (ERRORS_BY_CODE[code] ?? CallError)(reason || usual, code);
}
