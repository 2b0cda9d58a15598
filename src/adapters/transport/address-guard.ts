import { lookup } from 'node:dns';
import { isIP, type LookupFunction } from 'node:net';
import ipaddr from 'ipaddr.js';
import { buildConnector } from 'undici';

/** All public IPv6 lies in this block. Outside it are forms that wrap an IPv4 address, such as `::7f00:1`. */
const GLOBAL_UNICAST = ipaddr.parseCIDR('2000::/3');

/** Azure serves its platform to each machine here, though the address lies in a public block. */
const AZURE_PLATFORM = '168.63.129.16';

/** Whether an IP address is on the public internet, and not loopback, private, link-local or reserved. */
export function isPublicAddress(address: string): boolean {
  if (!ipaddr.isValid(address)) return false;
  const ip = ipaddr.process(address);
  if (ip.range() !== 'unicast') return false;
  return ip.kind() === 'ipv4' ? ip.toString() !== AZURE_PLATFORM : ip.match(GLOBAL_UNICAST);
}

function refusal(): Error {
  return Object.assign(new Error('The address is not public.'), { code: 'PRIVATE_ADDRESS' });
}

/** Judges the very addresses that the socket will use, so a name cannot change its answer in between. */
const publicLookup: LookupFunction = (hostname, options, callback) => {
  lookup(hostname, options, (error, found, family) => {
    if (error) return callback(error, found, family);
    const addresses = typeof found === 'string' ? [found] : found.map(({ address }) => address);
    callback(addresses.every(isPublicAddress) ? null : refusal(), found, family);
  });
};

export function publicConnector(tls: { ca?: string }): buildConnector.connector {
  const connect = buildConnector({ ...tls, lookup: publicLookup });
  return (options, connected) => {
    // An IP address in the URL is never looked up.
    if (isIP(options.hostname) && !isPublicAddress(options.hostname)) {
      queueMicrotask(() => connected(refusal(), null));
    } else connect(options, connected);
  };
}
