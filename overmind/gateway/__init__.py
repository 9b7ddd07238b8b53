"""The HTTP gateway and its dashboard. It is an ordinary client of the service, and keeps no state."""
