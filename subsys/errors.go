package subsys

import (
	"context"
	"errors"
	"fmt"

	"github.com/tailbridge/tailbridge/api"
)

// staleError is a write that was planned from an outdated object. It is retried at once, quietly.
type staleError struct{ error }

func (e *staleError) Unwrap() error { return e.error }

// Fault removes the conflicts and the cancelled calls from an error, which may be joined from several.
// Only what remains belongs in a condition or an event.
func Fault(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var faults []error
		for _, part := range joined.Unwrap() {
			faults = append(faults, Fault(part))
		}
		return errors.Join(faults...)
	}
	if _, stale := errors.AsType[*staleError](err); stale || errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// TakenError says that the name of a child belongs to an object that is not this owner's.
type TakenError struct {
	Resource, Name string
	Owner          api.Ref // zero if the operator did not make the object
}

func (e *TakenError) Error() string {
	if e.Owner.Kind == "" {
		return fmt.Sprintf("%s %s exists in the operator's namespace and was not made by the operator; remove it or choose another name", e.Resource, e.Name)
	}
	return fmt.Sprintf("%s %s still belongs to %s", e.Resource, e.Name, e.Owner.Describe())
}
