import {
  Ban,
  CalendarClock,
  Gauge,
  Hand,
  Layers,
  type LucideIcon,
  Mail,
  Megaphone,
  Plug,
  Radio,
  Webhook,
  Workflow,
} from 'lucide-react';
import type { ComponentType } from 'react';
import { AddressPage } from '../addresses/address-page';
import { EndpointPage } from '../endpoints/endpoint-page';
import { EndpointsPage } from '../endpoints/endpoints-page';
import { HoldsPage } from '../holds/holds-page';
import { MessagePage } from '../messages/message-page';
import { MessagesPage } from '../messages/messages-page';
import { OverviewPage } from '../overview/overview-page';
import { GroupPage } from '../providers/group-page';
import { ProviderPage } from '../providers/provider-page';
import { ProvidersPage } from '../providers/providers-page';
import { QueuePage } from '../queues/queue-page';
import { QueuesPage } from '../queues/queues-page';
import { RunPage } from '../runs/run-page';
import { RunsPage } from '../runs/runs-page';
import { SchedulesPage } from '../schedules/schedules-page';
import { SuppressionsPage } from '../suppressions/suppressions-page';
import { PublicationPage } from '../topics/publication-page';
import { PublicationsPage } from '../topics/publications-page';
import { TopicPage } from '../topics/topic-page';
import { TopicsPage } from '../topics/topics-page';

export interface Section {
  /** The first segment of its routes. */
  name: string;
  title: string;
  /** Without one, it is not among the pages of the navigation. */
  Icon?: LucideIcon;
  List: ComponentType;
  Item?: ComponentType<{ id: string }>;
  Part?: ComponentType<{ id: string; part: string }>;
}

export const SECTIONS: Section[] = [
  { name: '', title: 'Overview', Icon: Gauge, List: OverviewPage },
  { name: 'messages', title: 'Messages', Icon: Mail, List: MessagesPage, Item: MessagePage },
  { name: 'addresses', title: 'Address', List: AddressPage },
  {
    name: 'providers',
    title: 'Providers',
    Icon: Plug,
    List: ProvidersPage,
    Item: ProviderPage,
    Part: GroupPage,
  },
  { name: 'queues', title: 'Queues', Icon: Layers, List: QueuesPage, Item: QueuePage },
  {
    name: 'publications',
    title: 'Publications',
    Icon: Megaphone,
    List: PublicationsPage,
    Item: PublicationPage,
  },
  { name: 'topics', title: 'Topics', Icon: Radio, List: TopicsPage, Item: TopicPage },
  { name: 'endpoints', title: 'Endpoints', Icon: Webhook, List: EndpointsPage, Item: EndpointPage },
  { name: 'schedules', title: 'Schedules', Icon: CalendarClock, List: SchedulesPage },
  { name: 'runs', title: 'Runs', Icon: Workflow, List: RunsPage, Item: RunPage },
  { name: 'suppressions', title: 'Suppressions', Icon: Ban, List: SuppressionsPage },
  { name: 'holds', title: 'Holds', Icon: Hand, List: HoldsPage },
];
