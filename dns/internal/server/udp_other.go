//go:build !linux

package server

// Only Linux spreads datagrams over sockets that share a port.
const maxUDPSockets = 1

var listenUDP = listenPortable
