export interface Encryption {
  /**
   * Each is 32 random bytes, in base64 or hex. The first seals and all open. With `'none'` first, nothing new is sealed.
   *
   * @example
   * encryption: { keys: [process.env.NEXT_KEY, process.env.OLD_KEY] }
   */
  keys: readonly (string | undefined)[];
}

export interface Resealed {
  resealed: number;
  /** Values that may still need an old key. Keep that key until this is 0. */
  left: number;
  /** Those of them that none of the keys opens. */
  unopened: number;
}

export interface EncryptionApi {
  /** Seals all that is stored with the first key, while workers run. */
  reseal(): Promise<Resealed>;
}
