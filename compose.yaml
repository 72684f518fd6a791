services:
  stapes:
    build: .
    command: ["--model", "small", "--unload-after", "10:00"]
    environment:
      STAPES_API_KEY: ${STAPES_API_KEY:?choose a key for clients, in the environment or in a file called .env}
    ports:
      - "127.0.0.1:8000:8000" # "8000:8000" opens it to other machines
    volumes:
      - models:/models
      - jobs:/jobs
    restart: unless-stopped
    stop_grace_period: 1m
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging:
      driver: local # it rotates its files

volumes:
  models:
  jobs:
