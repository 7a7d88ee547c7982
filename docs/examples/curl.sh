#!/bin/sh
# usage: curl.sh FILE QUESTION
curl --silent --show-error --fail-with-body "${H2S_URL:-http://localhost:8787}/v1/highlight" \
  --form "file=@$1" --form-string "question=$2"
