export type Params = Record<string, string | number | boolean | undefined>;

/** A template tag that keeps each value inside its own segment of the path. */
export function path(parts: TemplateStringsArray, ...values: string[]): string {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** Empty parameters are left out. A space is `%20`, since in the dashboard's links a `+` stands for itself. */
export function withParams(base: string, params: Params = {}): string {
  const given = Object.entries(params).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length > 0 ? `${base}?${new URLSearchParams(given).toString().replaceAll('+', '%20')}` : base;
}
