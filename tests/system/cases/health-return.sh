# Cards come back into service after a reset or a reboot, but not before CUDA starts on them.
# user: root
# limit: 600
# shellcheck source=tests/nvml/describe.sh
. "$TESTS/nvml/describe.sh"
on_machine_without_cards
for card in 0 1 2; do
  nvidia_card name="NVIDIA H100 PCIe" mebibytes=81559 bus=00000000:${card}1:00.0 minor=$card uuid="GPU-$(uuid $card)"
done
configure </dev/null
echo "-- CUDA fails on one card, which alone is taken out of service"
echo 999 >cards/1.cuda-error
start_guarded
check "only card 1 is out of service"
outages
check "a job gets the other two"
job --gpus 2
rm cards/1.cuda-error
echo "-- a card that asks for a reboot gets one, during maintenance"
echo 2 >cards/0.recovery
await eval 'outages | grep reboot'
silently as cyd rota admin maintenance --drain --for 1h
stop_guarded TERM
rm cards/0.recovery
start_guarded
check "after the reboot every card is in service"
as cyd rota admin resume
echo "-- scontrol puts back a card that has been reset"
echo 1 >cards/0.recovery
await prints '/dev/nvidia1 /dev/nvidia2' held_open
rm cards/0.recovery
as cyd scontrol update NodeName=node1 State=RESUME
check "no card is out of service"
outages
echo "-- all cards come back at once, before the fabric is ready"
touch cards/{0,1,2}.lost
await prints 3 eval 'outages | grep -o "can no longer find" | wc -l'
submit_as ada A --gpus 1 --wrap ./cards.sh
echo 802 >cards/cuda-error
rm cards/*.lost
await prints '[null,null,null]' outages
check "the queue is paused, and the job says why"
as ada rota why $A | head -1 | mask | cut -d: -f1-4
rm cards/cuda-error
check "the job completes when CUDA starts"
ended $A
echo "-- a number in ignore goes on meaning the same card while another is missing"
NODE='ignore = [1]' reconfigure </dev/null
touch cards/0.lost
stop_guarded TERM
start_guarded
check "a job gets the one card that is neither lost nor ignored"
job --gpus 1
rm cards/0.lost
echo "-- the daemon starts although the driver is slow to wake, and then crashes"
stop_guarded TERM
sed -i 's/$/\twakes_in=3000/' cards/machine
touch cards/crash
PATIENCE=120 start_guarded
check "the status says what is wrong"
rota status | grep -o 'the GPU driver crashes'
