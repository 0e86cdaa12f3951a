// Talking to the server, and saying in the user's words what went wrong.
import { $ } from "./dom.js";

export class Failure extends Error {
  constructor(message, mayPass = false) {
    super(message);
    this.mayPass = mayPass; // whether trying again later can help
  }
}

const UNREACHABLE = "The server can’t be reached.";
export const apiKey = () => $("#key input").value;

export async function request(path, options = {}) {
  const response = await fetch(path, options).catch(() => {
    throw new Failure(UNREACHABLE, true);
  });
  if (response.ok) return response;
  const { error = "" } = await response.json().catch(() => ({}));
  throw failure(response.status, error);
}

export async function json(path, fields, signal) {
  const body = fields && JSON.stringify({ ...fields, api_key: apiKey() });
  const posting = fields && { method: "POST", headers: { "Content-Type": "application/json" }, body };
  return (await request(path, { ...posting, signal })).json().catch(() => {
    throw new Failure(UNREACHABLE, true);
  });
}

export function failure(status, error) {
  if (status === 403 && /^(Invalid|Please).* API key$/.test(error)) {
    $("#key").hidden = false;
    return new Failure(apiKey() ? "That API key is wrong." : "This server needs an API key: enter it above.");
  }
  if (status === 429) return new Failure("The server is busy.", true);
  if (status > 500) return new Failure(UNREACHABLE, true);
  if (status === 500) return new Failure("The server failed on this. Its log says why.");
  return new Failure(`That didn’t work: ${error || `the server answered ${status}`}.`);
}

/** The result of `work`, which is tried until it succeeds, fails for good, or is aborted. */
export async function persistently(work, signal) {
  for (let wait = 500; ; wait = Math.min(1.5 * wait, 3000)) {
    try {
      return await work();
    } catch (error) {
      if (!error.mayPass || signal?.aborted) throw error;
      $("#error").textContent = `${error.message} Trying again…`;
      await new Promise((resolve) => setTimeout(resolve, wait));
      signal?.throwIfAborted();
    }
  }
}
