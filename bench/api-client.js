import { request } from 'undici';

export const API_KEY = 'a-key-for-the-benchmark';

/** Calls the HTTP API at `url`. The input is sent as JSON, or as it is if a `type` is given. */
export function apiClient(url) {
  return async (method, path, input, type) => {
    const { statusCode, body } = await request(`${url}/v1/${path}`, {
      method,
      headers: { authorization: `Bearer ${API_KEY}`, 'content-type': type ?? 'application/json' },
      body: type ? input : JSON.stringify(input),
    });
    const text = await body.text();
    if (statusCode >= 300) throw new Error(text);
    return text && JSON.parse(text);
  };
}
