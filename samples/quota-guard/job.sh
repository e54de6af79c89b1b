sleep 20 &
step=$!
(sleep 0.3; kill -9 $step) &
wait $step
