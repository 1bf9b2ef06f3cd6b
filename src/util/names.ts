// The syntax that Kubernetes gives names and labels.

const LABEL_NAME = /^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i;

export const DNS_NAME = /^(?=.{1,253}$)[a-z\d](?:[a-z\d-]*[a-z\d])?(?:\.[a-z\d](?:[a-z\d-]*[a-z\d])?)*$/;
export const DNS_LABEL = /^[a-z\d](?:[a-z\d-]{0,61}[a-z\d])?$/;

export const isLabelValue = (value: string): boolean => value === '' || LABEL_NAME.test(value);

export function isLabelKey(key: string): boolean {
  const [name = '', domain, ...rest] = key.split('/').reverse();
  return LABEL_NAME.test(name) && rest.length === 0 && (domain === undefined || DNS_NAME.test(domain));
}
