"""Trials of the service on a private RabbitMQ: faults, partitions, load and scale."""
