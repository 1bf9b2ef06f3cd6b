const THROTTLING = ['Throttling', 'RequestLimitExceeded', 'RequestThrottled', 'TooManyRequests'];

interface SdkError extends Error {
  readonly Code?: string;
  readonly code?: string;
  readonly $metadata?: { readonly httpStatusCode?: number };
}

/** A failed AWS request. It keeps nothing of the SDK's error but text, because that holds the signed request. */
export class AwsError extends Error {
  /** As in the API reference. */
  readonly awsCode: string;
  /** Of HTTP. Undefined if no answer came. */
  readonly status: number | undefined;
  /** No answer came, or a 5xx did, so the request may have taken effect. */
  readonly isUncertain: boolean;

  constructor(action: string, error: SdkError) {
    const awsCode = (error.Code ?? error.code ?? error.name).replace(/Exception$/, '');
    // These quote the request, session token included.
    const detail = /Signature/.test(awsCode) ? 'check the credentials and the clock' : error.message;
    super(`AWS ${action} failed: ${awsCode}: ${detail}`);
    this.awsCode = awsCode;
    this.status = error.$metadata?.httpStatusCode;
    this.isUncertain =
      error.name !== 'CredentialsProviderError' && (this.status ?? 500) >= 500 && !this.isThrottling;
  }

  get isThrottling(): boolean {
    return THROTTLING.includes(this.awsCode);
  }

  get isNotFound(): boolean {
    return this.awsCode.endsWith('NotFound');
  }
}

export function hasCode(error: unknown, ...codes: string[]): error is AwsError {
  return error instanceof AwsError && codes.includes(error.awsCode);
}

/** The IAM role does not allow the request. */
export const isDenied = (error: unknown): error is AwsError =>
  hasCode(error, 'AccessDenied', 'UnauthorizedOperation');

/** For `.catch`. */
export function ignoreNotFound(error: unknown): undefined {
  if (!(error instanceof AwsError && error.isNotFound)) throw error;
}
