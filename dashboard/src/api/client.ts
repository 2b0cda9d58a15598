/** Longer than any read takes, and short enough that a hung server does not pass for a quiet one. */
const READ_TIMEOUT = 10_000;
const CHANGE_TIMEOUT = 30_000;

/** `status` is 0 when no reply came. */
class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** `url` is relative to the page, which is served from the root of the API wherever that is mounted. */
export async function request<Reply>(url: string, init?: RequestInit): Promise<Reply> {
  const signal = AbortSignal.timeout(init?.method ? CHANGE_TIMEOUT : READ_TIMEOUT);
  try {
    return await read(await fetch(url, { cache: 'no-store', signal, ...init }));
  } catch (error) {
    if (error instanceof ApiError) throw error;
    const advice = init?.method ? ' The change may have been made even so: look before you try again.' : '';
    throw new ApiError(0, `The server does not answer.${advice}`);
  }
}

async function read<Reply>(response: Response): Promise<Reply> {
  const type = response.headers.get('content-type');
  if (response.ok) return type?.includes('json') ? response.json() : (undefined as Reply);
  // A proxy in between answers with a page of its own, not a problem document.
  const detail = type?.includes('problem+json') && (await response.json()).detail;
  throw new ApiError(response.status, detail || `The server answered with status ${response.status}.`);
}

export function hasStatus(error: unknown, status: number): boolean {
  return error instanceof ApiError && error.status === status;
}
