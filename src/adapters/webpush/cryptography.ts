import { createECDH, createPrivateKey } from 'node:crypto';
import ece from 'http_ece';
import { SignJWT } from 'jose';
import type { Vapid } from './vapid.js';

/** A body that only the browser with these keys can read (RFC 8291). Each takes a new key pair and salt. */
export function encrypt(plaintext: string, { p256dh, auth }: { p256dh: string; auth: string }): Buffer {
  const privateKey = createECDH('prime256v1');
  privateKey.generateKeys();
  return ece.encrypt(Buffer.from(plaintext), {
    version: 'aes128gcm',
    dh: p256dh,
    authSecret: auth,
    privateKey,
  });
}

/** The `Authorization` header for a push service (RFC 8292), valid for twelve hours. */
export async function authorize(origin: string, { subject, publicKey, privateKey }: Vapid): Promise<string> {
  // The public key is one byte that marks its form, and then the two coordinates.
  const point = Buffer.from(publicKey, 'base64url');
  const [x, y] = [point.toString('base64url', 1, 33), point.toString('base64url', 33)];
  const token = await new SignJWT()
    .setProtectedHeader({ typ: 'JWT', alg: 'ES256' })
    .setAudience(origin)
    .setSubject(subject)
    .setExpirationTime('12h')
    .sign(createPrivateKey({ format: 'jwk', key: { kty: 'EC', crv: 'P-256', x, y, d: privateKey } }));
  return `vapid t=${token}, k=${publicKey}`;
}
