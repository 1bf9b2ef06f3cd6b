import { ignoreNotFound } from '../api/aws-error.js';
import { digest } from '../stored/digest.js';
import type { Listener } from '../spec/model.js';
import { patientStep, type Ref, type AwsStep, step } from './step.js';

const MAX_EXTRA = 25;

/** Short, because the claims of two full lists must fit in one tag. */
export const certificateClaim = (arn: string): string =>
  Buffer.from(digest('sha256', 6, arn), 'hex').toString('base64url');

export const isCertificateClaim = (claim: string): boolean => claim.length === 4;

/**
 * Pure: the steps for the certificates beside the default one. Only those in `claims` are ever removed,
 * because the Go controller takes one certificate, and people add the others by hand.
 */
export function certificateSteps(
  { port, certificates }: Listener,
  listener: Ref,
  present: readonly string[],
  claims: readonly string[],
): AwsStep[] {
  const missing = certificates.slice(1).filter((arn) => !present.includes(arn));
  const surplus = present.filter(
    (arn) => !certificates.includes(arn) && claims.includes(certificateClaim(arn)),
  );
  const request = (CertificateArn: string): { ListenerArn: string | undefined; Certificates: [object] } => ({
    ListenerArn: listener.id,
    Certificates: [{ CertificateArn }],
  });
  const add = missing.map((arn) =>
    patientStep(`port ${port}: add the certificate ${arn}`, (aws) =>
      aws.elb('addListenerCertificates', request(arn)),
    ),
  );
  const remove = surplus.map((arn) =>
    step(`port ${port}: remove the certificate ${arn}`, (aws) =>
      aws.elb('removeListenerCertificates', request(arn)).catch(ignoreNotFound),
    ),
  );
  // A renewed certificate comes before the old one goes, if there is room.
  return present.length + missing.length > MAX_EXTRA ? [...remove, ...add] : [...add, ...remove];
}
