import type { Service } from '../../../index.js';
import { isBad, type Name } from '../spec/annotations.js';
import { PRESERVE, PROXY } from '../spec/attributes.js';
import { goMap, goText, isGoBoolean } from '../spec/go-reading.js';

// Says which annotations cloud-provider-aws reads exactly as this one does. An edit of such text is applied at once.

const always = (): boolean => true;
const isGoGroupAttribute = (item: string): boolean =>
  [PROXY, PRESERVE].some((key) => [`${key}=true`, `${key}=false`].includes(item.trim()));

/** The Go controller ignores the other names on an NLB, or reads them only when it creates something. */
const GO_FOLLOWS: Partial<Record<Name, (text: string) => boolean>> = {
  type: (text) => text === 'nlb',
  'cross-zone-load-balancing-enabled': isGoBoolean,
  'access-log-s3-bucket-name': always,
  'access-log-s3-bucket-prefix': always,
  'ssl-cert': (text) => !/[,\n]/.test(text),
  'ssl-negotiation-policy': always,
  'target-group-attributes': (text) =>
    text.split(',').every(isGoGroupAttribute) && Object.keys(goMap(text)).length > 0,
  'healthcheck-protocol': always,
  'healthcheck-port': (text) => /^(traffic-port|[1-9]\d*)$/.test(text),
  'healthcheck-path': always,
  'healthcheck-interval': always,
  'healthcheck-healthy-threshold': always,
};

export function goFollows(service: Service, name: Name): boolean {
  const text = goText(service, name);
  if (text === '' || text !== text.trim() || isBad(service, name)) return false;
  if (name === 'access-log-enabled')
    return isGoBoolean(text) && goText(service, 'access-log-s3-bucket-name') !== '';
  return GO_FOLLOWS[name]?.(text) ?? false;
}
