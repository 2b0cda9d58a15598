declare module 'http_ece' {
  export function encrypt(
    plaintext: Buffer,
    options: { version: 'aes128gcm'; dh: string; authSecret: string; privateKey: import('node:crypto').ECDH },
  ): Buffer;
}
