import { domainToASCII } from 'node:url';
import { z } from 'zod';
import { fields, validate } from '../../basics/validate.js';
import type { AddressedProvider, Delivery, Reply } from '../adapter.js';
import { checkFailure, rejectingInvalid } from '../content.js';
import { splitOptions } from '../options.js';
import type { ProviderSettings } from '../settings.js';
import { sideCall } from '../transport/exchange.js';
import { privateKeySchema } from '../transport/private-key.js';
import { caSchema, rootUrlSchema } from '../transport/schemas.js';
import { warmUp } from '../transport/warm-up.js';
import { headerList } from './headers.js';
import {
  addressKey,
  addressSchema,
  checkOptions,
  type MailOptions,
  type MailPayload,
  mailboxSchema,
  parseMail,
} from './mail.js';
import type { Mailer } from './mailer.js';
import { UnsubscribeLinks } from './unsubscribe.js';

export interface SmtpOptions extends ProviderSettings {
  /** `smtp://user:password@host:587` for STARTTLS, or `smtps://…:465`. */
  url: string;
  /** Such as `Shop <hello@example.com>`. A message may name another in its `options`. */
  from: string;
  /**
   * Gives mail from a topic or in a category a one-click unsubscribe link, served by `gatun serve` at `publicUrl`. To change the secret,
   * list the new one and then the old, so that links already mailed keep working.
   */
  unsubscribe?: { publicUrl: string; secret: string | readonly string[] };
  /** Signs each mail. Leave it out if the server does that. */
  dkim?: { domainName: string; keySelector: string; privateKey: string };
  /** Certificates to trust, in PEM, in place of the system's. */
  ca?: string;
}

const URL_HELP =
  'give a URL such as "smtp://user:password@host:587", and percent-encode the user and password';

const SECRET_HELP = 'use at least 16 random characters';
const secretSchema = z.string().trim().min(16, SECRET_HELP);

const optionsSchema = fields({
  url: z.url({ protocol: /^smtps?$/, hostname: /./, error: URL_HELP }),
  from: mailboxSchema,
  unsubscribe: fields({
    publicUrl: rootUrlSchema,
    secret: z.union([secretSchema, z.array(secretSchema).min(1)], SECRET_HELP),
  }).optional(),
  dkim: fields({
    domainName: z.hostname(),
    keySelector: z.string().regex(/^[\w.-]+$/),
    privateKey: privateKeySchema('rsa', 'give the RSA key in PEM'),
  }).optional(),
  ca: caSchema,
});

const nameOf = ({ name, address }: { name?: string; address: string }) => name || address;

type MailResult = { messageId: string };

/**
 * Mail through an SMTP server. `to` is one address.
 *
 * @example
 * const mail = smtp({ url: process.env.SMTP_URL, from: 'Shop <hello@example.com>', limit: '14/s' });
 */
export function smtp(options: SmtpOptions): AddressedProvider<MailPayload, MailResult, MailOptions> {
  const [settings, own] = splitOptions(optionsSchema, options);
  const { host } = new URL(own.url);
  const links = own.unsubscribe && new UnsubscribeLinks(own.unsubscribe, nameOf(own.from));
  let loading: Promise<Mailer> | undefined;

  function mailer(): Promise<Mailer> {
    loading ??= import('./mailer.js').then(({ Mailer }) => new Mailer(own));
    return loading;
  }

  async function deliver(delivery: Delivery<MailPayload, MailOptions>): Promise<Reply<MailResult>> {
    const { id, provider, to = '', publication, category, group } = delivery;
    const { from = own.from, ...content } = parseMail(delivery);
    const domain = domainToASCII(from.address.split('@')[1] ?? '');
    // The same on every attempt, so that a mailbox can drop a repeat.
    const messageId = `<${id.replace(/[^\w.-]/g, '-')}@${domain}>`;
    const headers = headerList({
      ...content.headers,
      ...((category || publication) &&
        links?.headers(provider, to, { topic: publication?.topic, category, group, sender: nameOf(from) })),
    });
    const hasOwnSender = addressKey(from.address) !== addressKey(own.from.address);
    const reply = await (await mailer()).send(
      { ...content, from, messageId, headers },
      delivery,
      hasOwnSender,
    );
    return reply.verdict === 'sent' ? { verdict: 'sent', result: { messageId } } : reply;
  }

  return {
    // Each call under way is a connection, and servers allow few. Some take long to answer the final dot.
    settings: { limit: '10/s', concurrency: 10, timeout: '2m', ...settings },
    adapter: {
      type: 'smtp',
      // The user name is left out, because some services use the API key as one.
      identity: `${host}/${own.from.address}`,
      repeatsAreVisible: true,
      addressKey,
      checkAddress: (to) => void validate(addressSchema, to, 'to'),
      checkContent: (draft) => void parseMail(draft),
      checkOptions,
      open: async () => warmUp((await mailer()).connect(sideCall())),
      deliver: rejectingInvalid(deliver),
      async check() {
        const reply = await (await mailer()).connect(sideCall());
        if (reply.verdict !== 'sent') throw checkFailure(reply);
        return `${host} accepts the connection and any credentials in the URL.`;
      },
      callback: links && ((request, gatun) => links.answer(request, gatun)),
      close: async () => (await loading)?.close(),
    },
  };
}
