package device

import (
	"maps"
	"sync"
	"time"
)

// memorySpan is how long a memory keeps what is not written again.
const memorySpan = time.Hour

// memory is a map that forgets. The zero value is empty.
type memory[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]remembered[V]
}

type remembered[V any] struct {
	value V
	at    time.Time
}

func (m *memory[K, V]) get(key K) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.entries[key].value
}

func (m *memory[K, V]) set(key K, value V) { m.update(key, func(V) V { return value }) }

func (m *memory[K, V]) update(key K, change func(V) V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.entries == nil {
		m.entries = map[K]remembered[V]{}
	}
	m.entries[key] = remembered[V]{change(m.entries[key].value), time.Now()}
}

func (m *memory[K, V]) forget(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}

func (m *memory[K, V]) expire() {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.entries, func(_ K, entry remembered[V]) bool { return time.Since(entry.at) > memorySpan })
}
