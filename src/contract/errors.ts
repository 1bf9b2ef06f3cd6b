/** Not ready, or rate limited: the controller waits exactly that long and emits no Warning. */
export class RetryAfterError extends Error {
  override readonly name = 'RetryAfterError';
  readonly code = 'KUBE_CCM_RETRY_AFTER';
  readonly afterMs: number;
  /**
   * `provider` means that the account is throttled. The part of the cloud that threw then gets no call until
   * the wait ends, or for an hour at most.
   */
  readonly scope?: 'provider';

  constructor(message: string, options: { afterMs: number; scope?: 'provider'; cause?: unknown }) {
    super(message, options);
    this.afterMs = options.afterMs;
    this.scope = options.scope;
  }
}

/** The user must edit the Service: there is no retry before an edit or a resync. */
export class InvalidServiceError extends Error {
  override readonly name = 'InvalidServiceError';
  readonly code = 'KUBE_CCM_INVALID_SERVICE';
}

/** Another controller serves this Service: its status is left alone. */
export class ImplementedElsewhereError extends Error {
  override readonly name = 'ImplementedElsewhereError';
  readonly code = 'KUBE_CCM_IMPLEMENTED_ELSEWHERE';
}
