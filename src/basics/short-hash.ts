import { hash } from 'node:crypto';

/** 132 bits of SHA-256. It is stored, so it must never change. */
export function shortHash(text: string): string {
  return hash('sha256', text, 'base64url').slice(0, 22);
}
