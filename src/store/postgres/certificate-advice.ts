const UNKNOWN_ISSUER = [
  'DEPTH_ZERO_SELF_SIGNED_CERT',
  'SELF_SIGNED_CERT_IN_CHAIN',
  'UNABLE_TO_GET_ISSUER_CERT',
  'UNABLE_TO_GET_ISSUER_CERT_LOCALLY',
  'UNABLE_TO_VERIFY_LEAF_SIGNATURE',
];

/** What to add to the reason that a connection failed. The driver checks certificates that `psql` would accept. */
export function certificateAdvice(error: unknown): string {
  const { code } = Object(error);
  if (UNKNOWN_ISSUER.includes(code)) {
    return (
      ". Unlike psql, the driver checks the certificate under sslmode=require. In the URL, give the issuer's " +
      'with sslmode=verify-full&sslrootcert=/path/to/ca.pem, or encrypt without checking who answers with sslmode=no-verify.'
    );
  }
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID') {
    return (
      '. Connect by a name that the certificate has, or check only its issuer with ' +
      'uselibpqcompat=true&sslmode=verify-ca&sslrootcert=/path/to/ca.pem in the URL.'
    );
  }
  return '';
}
