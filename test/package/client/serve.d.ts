export function withServer(use: (url: string, key: string) => Promise<void>): Promise<void>;
