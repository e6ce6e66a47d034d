// Makes one request to the public API. Every failure except an abort becomes an ApiError.

import { namedTenant, secret } from "./session.js";

const PATIENCE_MS = 90_000; // A database that has been paused for long takes a while to resume.

/**
 * Events for the frame: "refused" (a 401), "waking" and "awake" (the database), "lost" and "found"
 * (a stream), and "decisions" (the pending decisions have changed).
 */
export const news = new EventTarget();
export const announce = (type) => news.dispatchEvent(new Event(type));

export class ApiError extends Error {
  constructor(status, problem) {
    super(problem.detail);
    Object.assign(this, { name: "ApiError", status, code: problem.code, problem });
  }
}

export const isAbort = (error) => error?.name === "AbortError";
export const mayPass = ({ status }) => status === 0 || status === 429 || status >= 500;

/** Returns the Response. A request that is safe to repeat is retried while the database resumes. */
export async function request(method, path, { query, body, headers, signal } = {}) {
  const init = { method, signal, body, cache: "no-store", headers: signed(headers) };
  const url = address(path, { tenant: namedTenant(), ...withoutBlanks(query) });
  const repeatable = method === "GET" || "Idempotency-Key" in init.headers;
  const response = await (repeatable ? patiently(url, init) : reach(url, init));
  if (response.ok) return response;
  const isCurrent = init.headers.Authorization === signed().Authorization;
  if (response.status === 401 && isCurrent) announce("refused");
  throw await failure(response);
}

export const reach = (url, init) => received(fetch(url, init));

/** Awaits a response or its body, and turns a broken connection into an ApiError. */
export async function received(coming) {
  try {
    return await coming;
  } catch (error) {
    if (isAbort(error)) throw error;
    const detail = "Stepwell can't be reached. Check your connection, and that it is running.";
    throw new ApiError(0, { code: "unreachable", detail });
  }
}

/**
 * Builds the ApiError for a failed response. A gateway in front of Stepwell may not answer in JSON.
 */
export async function failure(response) {
  const { status } = response;
  const problem = await response.json().catch(() => null);
  const foreign = { code: "http_error", detail: `The server answered with status ${status}.` };
  return new ApiError(status, problem?.detail ? problem : foreign);
}

export function pause(ms, signal) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => reject(signal.reason);
    signal?.addEventListener("abort", abort, { once: true });
    setTimeout(() => resolve(signal?.removeEventListener("abort", abort)), ms);
  });
}

export function searchOf(query) {
  const entries = Object.entries(withoutBlanks(query));
  const pairs = entries.flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

function withoutBlanks(query) {
  const entries = query instanceof URLSearchParams ? [...query] : Object.entries(query ?? {});
  return Object.fromEntries(entries.filter(([, value]) => value != null && value !== ""));
}

function address(path, query) {
  return `v1/${path}${searchOf(query)}`;
}

function signed(headers) {
  return { Authorization: `Bearer ${secret()}`, ...headers };
}

async function patiently(url, init) {
  const deadline = Date.now() + PATIENCE_MS;
  let response = await reach(url, init);
  if (!(await isAsleep(response))) return response;
  announce("waking");
  try {
    do {
      await pause(1000 * (Number(response.headers.get("Retry-After")) || 2), init.signal);
      response = await reach(url, init);
    } while (Date.now() < deadline && (await isAsleep(response)));
    return response;
  } finally {
    announce("awake");
  }
}

async function isAsleep(response) {
  if (response.status !== 503) return false;
  return (await failure(response.clone())).code === "database_unavailable";
}
