import XmlBuilder from 'fast-xml-builder';
import type { Reply, Service } from './service.js';

/** XML cannot hold these, even escaped. */
const NOT_IN_XML = /[^\t\n\r\x20-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu;

const xml = new XmlBuilder({ ignoreAttributes: false });

export function fitForXml(text: string): string {
  return text.replace(NOT_IN_XML, '\ufffd');
}

/** How a service answers in the Query protocol. `toElements` names the items of a result's lists and maps. */
export function xmlReplies(
  namespace: string,
  toElements: (result: object, action: string) => unknown,
  toCode = (code: string) => code,
): Pick<Service, 'reply' | 'refuse'> {
  function respond(status: number, requestId: string, root: string, content: object): Reply {
    const headers = { 'content-type': 'text/xml; charset=utf-8', 'x-amzn-requestid': requestId };
    const text = xml.build({ [root]: { '@_xmlns': namespace, ...content } });
    // A parser would turn a plain carriage return into a line feed.
    return { status, headers, body: fitForXml(text).replaceAll('\r', '&#xD;') };
  }

  return {
    reply: (action, result = {}, RequestId) =>
      respond(200, RequestId, `${action}Response`, {
        [`${action}Result`]: toElements(result, action),
        ResponseMetadata: { RequestId },
      }),

    refuse: ({ code, message, status, isSendersFault }, RequestId) =>
      respond(status, RequestId, 'ErrorResponse', {
        Error: { Type: isSendersFault ? 'Sender' : 'Receiver', Code: toCode(code), Message: message },
        RequestId,
      }),
  };
}
