/* Prints the addresses that the C library finds for a name, or its error. */
#include <netdb.h>
#include <stdio.h>

int main(int argc, char **argv) {
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
	int failure = getaddrinfo(argv[argc - 1], NULL, &hints, &found);
	if (failure) {
		puts(failure == EAI_NONAME ? "NXDOMAIN" : gai_strerror(failure));
		return 0;
	}
	for (; found; found = found->ai_next) {
		char address[64] = "";
		getnameinfo(found->ai_addr, found->ai_addrlen, address, sizeof address, NULL, 0, NI_NUMERICHOST);
		puts(address);
	}
	return 0;
}
