/** The dashboard's files in base64, by path. Its build writes the module, so that a bundle of the server has them too. */
declare const files: Record<string, string>;
export = files;
