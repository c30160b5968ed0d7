"""Read by Azure's inference server from the code folder. deployment.yml sets the threads too."""

# More than VLSCORE_MAX_REQUESTS, so that one is always free for the probe and for refusals.
threads = 16
# On SIGTERM, a request that has been admitted gets until its deadline.
graceful_timeout = 180
# The code folder and the home folder may be read-only, and nothing uses the socket.
control_socket_disable = True
